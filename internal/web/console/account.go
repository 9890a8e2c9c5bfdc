package console

import (
	"net/url"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// accountPages manage one's own password, and anyone's tokens.
type accountPages struct{ *visit }

func accountRoutes() []Route {
	return []Route{
		{"GET /account", page(access.Watch, "see their account"), on(accountPages.account)},
		{"POST /account/password", page(access.Watch, "change their password"), on(accountPages.changePassword)},
		{"POST /users/{user}/tokens", page(access.Watch, "issue a token"), on(accountPages.issueToken)},
		{"POST /users/{user}/tokens/{id}/revoke", page(access.Watch, "revoke a token"), on(accountPages.revokeToken)},
	}
}

func (v accountPages) account() error {
	return render(v.visit, "account", "Your account", adminPage{User: v.mirror.Me(v.ctx)})
}

func (v accountPages) changePassword() error {
	change := api.PasswordChange{Current: v.r.PostForm.Get("current"), New: v.r.PostForm.Get("new")}
	err := v.mirror.ChangePassword(v.ctx, change)
	if err == nil {
		browser(v).staySignedIn(change.New)
	}
	return v.conclude(err, v.account, "/account", "Your password is changed. Your other sessions and links have ended.")
}

// tokensPage returns the page that lists the tokens of the user in the path, and its address.
func (v accountPages) tokensPage() (show func() error, address string) {
	if name := v.r.PathValue("user"); name != v.caller.Name && v.caller.May(access.Administer) {
		return adminPages(v).userForm, "/admin/users/" + url.PathEscape(name)
	}
	return v.account, "/account"
}

func (v accountPages) issueToken() error {
	token, err := v.mirror.IssueToken(v.ctx, v.r.PathValue("user"),
		api.TokenRequest{Label: strings.TrimSpace(v.r.PostForm.Get("label"))})
	v.problem = err
	if err != nil {
		show, _ := v.tokensPage()
		return show()
	}
	return v.showToken("A new token for "+token.User, token)
}

func (v accountPages) revokeToken() error {
	show, address := v.tokensPage()
	err := v.mirror.RevokeToken(v.ctx, v.r.PathValue("user"), v.r.PathValue("id"))
	return v.conclude(err, show, address, "The token is revoked.")
}

type replicaPage struct {
	api.IssuedToken
	api.Certificate
}

func (v accountPages) showToken(title string, token api.IssuedToken) error {
	if !token.Replica {
		return render(v.visit, "token", title, token)
	}
	certificate, _ := v.mirror.ReplicationCertificate(v.ctx) // The password cannot be had again, and this can.
	return render(v.visit, "replica password", title, replicaPage{token, certificate})
}
