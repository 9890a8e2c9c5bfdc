package console

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
)

func (v *visit) allowReceiver() error {
	allowed, err := v.mirror.AllowReceiver(v.ctx, receiver.Allowance{
		Place:     strings.TrimSpace(v.r.PostForm.Get("place")),
		Authority: strings.TrimSpace(v.r.PostForm.Get("authority")),
	})
	return v.conclude(err, v.profiles, "/profiles", "Rules may now send rows to "+allowed.Place+".")
}

func (v *visit) revokeReceiver() error {
	revoked, err := v.mirror.RevokeReceiver(v.ctx, v.r.PostForm.Get("revoke"))
	notices := append([]string{"The entry " + revoked.Revoked + " is revoked."}, revoked.Warnings...)
	return v.conclude(err, v.profiles, "/profiles", notices...)
}

// concealTyped returns the index'th URL of a form as a page repeats it.
func concealTyped(text string, index int) string {
	if receiver.HasPlaceholder(text) {
		return text
	}
	return receiver.Conceal(text, fmt.Sprint("new", index+1))
}

// typedReceivers returns those of the form, with the secrets that were typed before it was shown again.
func (v *visit) typedReceivers() []string {
	typed := rules.SplitReceivers(v.r.Form["alert"])
	if held := v.session.password.Load(); held != nil && held.id == v.r.PostForm.Get("held-receivers") {
		for i, whole := range strings.Split(held.text, "\n") {
			for j := range typed {
				if typed[j] == concealTyped(whole, i) {
					typed[j] = whole
				}
			}
		}
	}
	return typed
}

// holdReceivers lets a form that is shown again keep secrets that its page does not repeat.
func (v *visit) holdReceivers() (shown, id string) {
	typed := v.typedReceivers()
	if v.r.PostForm.Has("alert") && len(typed) > 0 {
		id = rand.Text()
		v.session.password.Store(&heldPassword{id, strings.Join(typed, "\n")})
	}
	for i, text := range typed {
		typed[i] = concealTyped(text, i)
	}
	return strings.Join(typed, ", "), id
}
