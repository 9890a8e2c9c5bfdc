package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/bytesize"
)

func parseSize(flag, text string) (int64, error) {
	size, err := bytesize.Parse(text)
	if err != nil {
		return 0, fmt.Errorf("%s %w", flag, err)
	}
	return size, nil
}

func parseRate(flag, text string) (int64, error) {
	return parseSize(flag, strings.TrimSuffix(text, "/s"))
}

// sizeFlag is a number of bytes, or of bytes per second.
type sizeFlag int64

func (f *sizeFlag) String() string { return strconv.FormatInt(int64(*f), 10) }

func (f *sizeFlag) Type() string { return "bytes" }

func (f *sizeFlag) Set(text string) error {
	size, err := parseRate("the size", text)
	*f = sizeFlag(size)
	return err
}
