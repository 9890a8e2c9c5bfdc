// Package sqltext reads and rewrites the SQL text found in a log, without a grammar.
//
// Invariant: everything here rests on one tokenizer, which splits text where the
// server that logged it did. So a keyword inside a string, a comment or a quoted
// name is never taken for code. No input makes a function fail, panic or loop:
// what is not understood is stepped over.
package sqltext

import (
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
)

// Dialect is all that decides how a server reads a text, with what that means in MySQL.
type Dialect engine.Dialect

// The bits of sql_mode that change what a text means.
const (
	ModeRealAsFloat        uint64 = 1 << 0
	ModeANSIQuotes         uint64 = 1 << 2
	ModeOracle             uint64 = 1 << 9
	ModeMSSQL              uint64 = 1 << 10
	ModeMaxDB              uint64 = 1 << 12
	ModeNoBackslashEscapes uint64 = 1 << 20
	ModeStrict             uint64 = 1<<21 | 1<<22
	ModeNoZeroInDate       uint64 = 1 << 23
	ModeNoZeroDate         uint64 = 1 << 24
	ModeInvalidDates       uint64 = 1 << 25
)

// Has reports whether a bit of sql_mode is set.
func (d Dialect) Has(mode uint64) bool { return d.SQLMode&mode != 0 }

// MySQLSince reports whether the server is MySQL of that version or later.
func (d Dialect) MySQLSince(version int) bool { return !d.MariaDB && d.reaches(version) }

// MariaDBSince reports whether the server is MariaDB of that version or later.
func (d Dialect) MariaDBSince(version int) bool { return d.MariaDB && d.reaches(version) }

func (d Dialect) reaches(version int) bool { return d.Version == 0 || d.Version >= version }

func (d Dialect) toUTF8(raw string) string {
	if d.Charset != "" && !isASCII(raw) {
		if text, ok := charset.ToUTF8(d.Charset, []byte(raw)); ok {
			return text
		}
	}
	return strings.ToValidUTF8(raw, "\uFFFD")
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= 0x80 {
			return false
		}
	}
	return true
}

// pairing names the character sets in which the second byte of a character can
// look like a backslash or a backtick.
type pairing uint8

const (
	unpaired pairing = iota
	pairedGBK
	pairedBig5
	pairedShiftJIS
)

func pairingOf(charsetName string) pairing {
	switch charsetName {
	case "gbk", "gb18030":
		return pairedGBK
	case "big5":
		return pairedBig5
	case "sjis", "cp932":
		return pairedShiftJIS
	}
	return unpaired
}

// width returns how many bytes at text[i] must stay together.
func (p pairing) width(text string, i int) int {
	if p == unpaired || text[i] < 0x81 || i+1 == len(text) {
		return 1
	}
	lead, trail := text[i], text[i+1]
	paired := trail >= 0x40 && trail != 0x7F && trail != 0xFF
	switch p {
	case pairedBig5:
		paired = paired && lead >= 0xA1 && lead <= 0xF9 && (trail < 0x7F || trail >= 0xA1)
	case pairedShiftJIS:
		paired = paired && (lead <= 0x9F || lead >= 0xE0 && lead <= 0xFC) && trail <= 0xFC
	default:
		paired = paired && lead != 0xFF
	}
	if paired {
		return 2
	}
	return 1
}

// QuoteName quotes a name so that it reads the same under every sql_mode.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
