package trail

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// The index has only hashes of values as the trail spells them. So a typed value is
// turned into all the spellings that it can have, and each of those is looked up.

// typeFamily is a set of the kinds of column that spell values alike.
type typeFamily uint8

const (
	textType typeFamily = 1 << iota
	numberType
	timeType
	binaryType
	paddedType
	bitType
	uuidType
	anyType = ^typeFamily(0)
)

func familyOf(columnType string) typeFamily {
	switch columnType {
	case "":
		return numberType | timeType
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double", "year":
		return numberType
	case "date", "time", "datetime", "timestamp":
		return timeType
	case "binary":
		return binaryType | paddedType
	case "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return binaryType
	case "bit":
		return bitType
	case "uuid", "inet6":
		return uuidType
	}
	return textType
}

// The most that a server prints: digits after a DECIMAL's point, and those of a BIGINT ZEROFILL.
const widestScale, widestInteger = 38, 20

// widestPadded is the longest BINARY in which a shorter text is looked for.
const widestPadded = 32

var (
	decimalNumber = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:\.(\d*))?$`)
	hexNumber     = regexp.MustCompile(`^(?i:0x([0-9a-f]+)|x'([0-9a-f]+)'|([0-9a-f]{32}))$`)
)

func spellingsOf(value string) map[string]typeFamily {
	spellings := map[string]typeFamily{value: anyType}
	add := func(family typeFamily, texts ...string) {
		for _, text := range texts {
			spellings[text] |= family
		}
	}
	number := strings.Trim(value, "=; ") // As in id==7;
	number = cmp.Or(map[string]string{"true": "1", "false": "0"}[strings.ToLower(number)], number)
	add(numberType, numberSpellings(number)...)
	add(timeType, timeSpellings(value)...)
	add(uuidType, strings.ToLower(value))
	inHex := "0x" + strings.ToUpper(hex.EncodeToString([]byte(value)))
	add(binaryType, inHex)
	for size := len(value) + 1; size <= widestPadded; size++ {
		add(paddedType, inHex+strings.Repeat("00", size-len(value)))
	}
	if parts := hexNumber.FindStringSubmatch(strings.ReplaceAll(value, "-", "")); parts != nil {
		add(^textType, "0x"+strings.ToUpper(parts[1]+parts[2]+parts[3]))
		if id := strings.ToLower(parts[3]); id != "" {
			add(uuidType, strings.Join([]string{id[:8], id[8:12], id[12:16], id[16:20], id[20:]}, "-"))
		}
	}
	if address, err := netip.ParseAddr(value); err == nil {
		add(uuidType, address.String())
	}
	if bits, err := strconv.ParseUint(number, 10, 64); err == nil {
		for size := 1; size <= 8; size++ {
			add(bitType, fmt.Sprintf("0x%0*X", 2*size, bits))
		}
	}
	return spellings
}

func numberSpellings(value string) (texts []string) {
	parts := decimalNumber.FindStringSubmatch(value)
	if float, err := strconv.ParseFloat(value, 64); err != nil {
		return nil
	} else if printed, err := change.AppendFloat(nil, float, 64); err == nil && strings.Contains(string(printed), "e") {
		texts = append(texts, string(printed))
	} else if parts == nil {
		parts = decimalNumber.FindStringSubmatch(string(printed))
	}
	if parts == nil || parts[2]+parts[3] == "" {
		return texts
	}
	whole, fraction := cmp.Or(strings.TrimLeft(parts[2], "0"), "0"), strings.TrimRight(parts[3], "0")
	if whole != "0" || fraction != "" {
		whole = parts[1] + whole
	}
	for padded := whole; fraction == "" && len(padded) <= max(widestInteger, len(whole)); padded = "0" + padded {
		texts = append(texts, padded)
	}
	for digits := cmp.Or(fraction, "0"); len(digits) <= widestScale; digits += "0" {
		texts = append(texts, whole+"."+digits)
	}
	return texts
}

func withoutZerofill(number string) string {
	number = strings.TrimLeft(number, "0")
	if number == "" || number[0] == '.' {
		return "0" + number
	}
	return number
}

func timeSpellings(value string) (texts []string) {
	for _, layout := range []string{
		"2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04:05", "2006-1-2T15:04", "2006-1-2T15:04:05", time.RFC3339,
		"15:04", time.TimeOnly,
	} {
		t, err := time.Parse(layout, value)
		if err != nil {
			continue
		}
		printed := time.DateTime
		if !strings.HasPrefix(layout, "2006") {
			printed = time.TimeOnly
		} else {
			t = t.UTC()
			if t.Equal(t.Truncate(24 * time.Hour)) {
				texts = append(texts, t.Format(time.DateOnly))
			}
		}
		const finest = ".000000"
		for full := t.Format(printed + finest); strings.Contains(full, "."); full = full[:len(full)-1] {
			texts = append(texts, strings.TrimSuffix(full, "."))
			if !strings.HasSuffix(full, "0") {
				break
			}
		}
		break
	}
	return texts
}
