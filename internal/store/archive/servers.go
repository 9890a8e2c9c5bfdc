package archive

import "slices"

// Alias says that a server answers under a new identity, as a MariaDB server does under a new host name.
type Alias struct {
	Identity string `json:"identity"`
	// Server is the identity under which epochs and failovers know it.
	Server string `json:"server"`
	// Epochs counts those that had begun when it was recognised.
	Epochs int `json:"epochs"`
}

// Server returns the identity under which epochs and failovers know a server. One that has
// begun an epoch under its new identity goes by that from then on.
func (s State) Server(identity string) string {
	for _, alias := range slices.Backward(s.Noted.Aliases) {
		if alias.Identity == identity {
			later := s.Epochs[min(alias.Epochs, len(s.Epochs)):]
			if slices.ContainsFunc(later, func(b Begin) bool { return b.Server == identity }) {
				break
			}
			return alias.Server
		}
	}
	return identity
}

// IsSource reports whether an identity is that of the server that writes the newest epoch.
func (s State) IsSource(identity string) bool {
	return identity != "" && s.Server(identity) == s.Epoch(s.Received).Server
}
