package archive

import "github.com/afterimage-db/afterimage/internal/base/journal"

// ReceiptsSuffix ends the name of a log file's receipts.
const ReceiptsSuffix = receiptsSuffix

// CheckJournal reads the journal for damage, which would keep the archive from opening again.
func (a *Archive) CheckJournal() error { return journal.Check(a.files, a.journalPath()) }
