// Package bytesize reads and writes numbers of bytes as users do.
package bytesize

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Parse reads a size such as 500kB or 10GiB.
func Parse(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	// The library takes a comma for a thousands separator, and Mb for MB.
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") || strings.HasSuffix(text, "b") &&
		text != strings.ToLower(text) {
		return 0, fmt.Errorf("%q is not a number of bytes, such as 500kB, 2.5MB or 10GiB", text)
	}
	return int64(size), nil
}

// Spell writes a size without rounding it.
func Spell(size int64) string {
	for _, text := range []string{humanize.Bytes(uint64(size)), humanize.IBytes(uint64(size))} {
		if read, _ := Parse(text); read == size && size > 0 {
			return text
		}
	}
	return strconv.FormatInt(size, 10)
}
