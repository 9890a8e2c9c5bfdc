package dbconn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// pluginErrors are the driver's when a server asks for a kind of login that it does not speak.
var pluginErrors = []error{
	mysql.ErrUnknownPlugin, mysql.ErrCleartextPassword, mysql.ErrNativePassword, mysql.ErrOldPassword,
}

// explainLogin names the likelier cause of a login that fails for its plugin. To hide which accounts exist, a server
// answers for an unknown one with a plugin that it picks by the name, and that need not even be loaded.
func (d DSN) explainLogin(err error) error {
	const pluginNotLoaded = 1524
	refusal := classify(err)
	forPlugin := slices.ContainsFunc(pluginErrors, func(one error) bool { return errors.Is(err, one) })
	if !forPlugin && Code(refusal) != pluginNotLoaded {
		return refusal
	}
	return &ServerError{Code: ErrLoginDenied, Message: fmt.Sprintf("Access denied for user %s: "+
		"the server has no such account for this host, or else the account's way to log in cannot be used (%v)",
		Quote(d.config.User), err)}
}

// As returns the text of a DSN for another account on the same server, with the same options and with the password.
func (d DSN) As(user, password string) string {
	address := fmt.Sprintf("%s:%s@%s(%s)/", user, password, d.config.Net, d.config.Addr)
	if d.options == "" {
		return address
	}
	return address + "?" + d.options
}

// WithPassword returns the DSN with a password that was given apart from it.
func (d DSN) WithPassword(password string) DSN {
	d.config = d.config.Clone()
	d.config.Passwd = password
	return d
}
