package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/url"
	"slices"
	"strconv"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// undoPages show the SQL that reverses changes.
type undoPages struct{ *visit }

func undoRoutes() []Route {
	return []Route{
		{"GET /trail/undo", access.ReadUndo, on(undoPages.undoPreview)},
		{"GET /trail/undo.sql", access.ReadUndo, on(undoPages.undoScript)},
	}
}

type undoPage struct {
	search
	request undo.Request
	Script  script
	// Digest is the SHA-256 of the whole script.
	Digest string
	// Refused has the causes for which there is no script yet.
	Refused map[undo.Risk][]string
}

// parameters ask for this preview again.
func (p undoPage) parameters() url.Values {
	values := api.EncodeQuery(p.Query)
	values["change"], values["accept"] = []string{p.request.Change}, p.request.Accept
	values.Set("back", p.back)
	if p.Skips() {
		values.Set("skip-conflicts", "true")
	}
	return filled(values)
}

// Without returns the parameters that a form must carry, beside the one that it sets.
func (p undoPage) Without(name string) url.Values {
	values := p.parameters()
	values.Del(name)
	return values
}

// Download leads to the very script that is shown.
func (p undoPage) Download() string {
	values := p.parameters()
	values["as-of"], values["digest"] = []string{p.request.AsOf}, []string{p.Digest}
	return address("/trail/undo.sql", values)
}

// Skips reports whether conflicts are left out.
func (p undoPage) Skips() bool { return p.request.SkipConflicts }

// WillFail reports whether the script has conflicts that it does not leave out.
func (p undoPage) WillFail() bool { return p.Script.Conflicts.Count() > 0 && !p.Skips() }

// Risks are those that can be accepted.
func (undoPage) Risks() []undo.Risk { return undo.Risks }

// Accepts reports whether a risk has been.
func (p undoPage) Accepts(risk undo.Risk) bool {
	accepted, _ := undo.ParseRisks(p.request.Accept) // The page says what is wrong with them.
	return slices.Contains(accepted, risk)
}

func (v undoPages) undoRequest() (p undoPage, err error) {
	if p.search, err = v.search(); err != nil {
		return p, err
	}
	p.request = undo.Request{Query: p.Query, Accept: v.r.Form["accept"], Change: v.r.Form.Get("change")}
	skip := v.r.Form.Get("skip-conflicts")
	if p.request.SkipConflicts, err = strconv.ParseBool(cmp.Or(skip, "false")); err != nil {
		return p, refusal.Invalid.Errorf("skip-conflicts is %q; write true or false", skip)
	}
	return p, nil
}

// undoScript shows the preview anew, with the cause, if it cannot give the script that was shown.
func (v undoPages) undoScript() error {
	p, err := v.undoRequest()
	if err != nil {
		return err
	}
	p.request.AsOf, p.request.Digest = v.r.Form.Get("as-of"), v.r.Form.Get("digest")
	v.problem = v.download("undo.sql", "application/sql", func(out io.Writer) error {
		return api.RefuseUndo(v.mirror.Undo(v.ctx, p.request, out))
	})
	if v.problem == nil {
		return nil
	}
	return v.showUndo()
}

func (v undoPages) undoPreview() error {
	if v.settle() {
		return nil
	}
	return v.showUndo()
}

func (v undoPages) showUndo() error {
	p, err := v.undoRequest()
	if err != nil {
		return err
	}
	if err := v.preview(&p); err != nil {
		v.problem = api.RefuseUndo(err)
		if notWhole, refused := errors.AsType[*undo.NotWhole](err); refused {
			p.Refused = notWhole.Causes
			v.problem = refusal.Conflict.Wrap(errors.New("this undo may not be whole; " +
				"change the filters, or accept what is marked below"))
		}
	}
	return render(v.visit, "undo", "Undo preview", p)
}

func (v undoPages) preview(p *undoPage) error {
	moment, err := v.mirror.Moment(v.ctx, p.Query)
	if err != nil {
		return err
	}
	if p.request.AsOf, err = moment.Encode(); err != nil {
		return err
	}
	var start beginning
	hash := sha256.New()
	if err := v.mirror.Undo(v.ctx, p.request, io.MultiWriter(&start, hash)); err != nil {
		return err
	}
	p.Digest = hex.EncodeToString(hash.Sum(nil))
	p.Script, p.Coverage.Share, err = start.read(p.Skips())
	return err
}

// One reports whether it is about a single change.
func (p undoPage) One() bool { return p.request.Change != "" }
