package snapshot

// Paths returns those of a snapshot's files. The last has the rows.
func (s *Store) Paths(info Info) []string {
	return []string{s.path(info.ID, infoFile), s.path(info.ID, manifestFile), s.path(info.ID, rowsFile)}
}
