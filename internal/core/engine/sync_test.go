package engine

import "testing"

func TestParseSync(t *testing.T) {
	for text, want := range map[string]string{
		"STRICT": "strict", "Off": "off", "0": "off", "5s": "5s", "500ms": "500ms", "1d": "24h0m0s",
		"": "", "on": "", "5": "", "-5s": "", "2d": "", "10us": "",
	} {
		mode, err := ParseSync(" " + text + "\r\n")
		if (err != nil) != (want == "") || err == nil && mode.String() != want {
			t.Errorf("%q gives %s, %v; want %q", text, mode, err, want)
		}
	}
}
