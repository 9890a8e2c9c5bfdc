package bytesize

import "testing"

func TestASpelledSizeIsExact(t *testing.T) {
	for size, want := range map[int64]string{0: "0", 20e6: "20 MB", 10 << 30: "10 GiB", 1234567: "1234567"} {
		if read, err := Parse(Spell(size)); Spell(size) != want || read != size || err != nil {
			t.Errorf("%d is spelled %s, and read as %d, %v", size, Spell(size), read, err)
		}
	}
}
