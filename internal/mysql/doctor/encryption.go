package doctor

import "github.com/afterimage-db/afterimage/internal/core/checkup"

// checkEncryption says whether the link is in clear. All that use the same DSN are alike.
func (s *Server) checkEncryption() {
	const check = "tls"
	switch conn := s.conn; {
	case conn.Verified:
		s.Pass(check, "the link is encrypted with TLS, and the server's certificate is verified")
	case conn.TLS != nil:
		s.Pass(check, "the link is encrypted with TLS; add ssl-ca=FILE to the DSN to verify the server too")
	case conn.Login.Net == "unix":
		s.Pass(check, "the link is a Unix socket, which needs none")
	default:
		s.Add(checkup.Advice, check, "the link is in clear text, so whoever is on its way can read the rows",
			"give the server ssl_cert, ssl_key and TLS 1.2 or later, and the DSN ssl-mode=REQUIRED")
	}
}

// checkLogEncryption says what becomes of a log that the server encrypts, since it sends that decrypted.
func (s *Server) checkLogEncryption() {
	if s.settings["binlog_encryption"] == "ON" || s.settings["encrypt_binlog"] == "ON" {
		s.Pass(checkup.AtRest,
			"the server encrypts its log, so the agent encrypts its spool; the mirror needs --data-key")
	}
}
