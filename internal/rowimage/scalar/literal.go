package scalar

import (
	"errors"
	"math"
	"strconv"
)

// AppendQuoted appends raw as an SQL string whose bytes the server takes as they are,
// in the named character set. The session must speak UTF-8 and allow backslash escapes.
func AppendQuoted(dst []byte, charset string, raw []byte) []byte {
	dst = append(append(append(dst, '_'), charset...), '\'')
	start := 0
	for i, b := range raw {
		if b == '\'' || b == '\\' {
			dst, start = append(append(dst, raw[start:i]...), '\\'), i
		}
	}
	return append(append(dst, raw[start:]...), '\'')
}

// AppendDouble appends f with an exponent, without which SQL would read a DECIMAL.
func AppendDouble(dst []byte, f float64) ([]byte, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return dst, errors.New("not a finite number")
	}
	return strconv.AppendFloat(dst, f, 'e', -1, 64), nil
}
