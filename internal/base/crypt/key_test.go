package crypt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t testing.TB) *Key {
	t.Helper()
	key, err := MakeKey(filepath.Join(t.TempDir(), "keys", "data.key"))
	must(t, err)
	return key
}

func TestAKeyIsMadeOnceForItsOwnerAlone(t *testing.T) {
	key := newKey(t)
	again, err := MakeKey(key.path)
	must(t, err)
	info, err := os.Stat(key.path)
	must(t, err)
	beside, err := os.ReadDir(filepath.Dir(key.path))
	must(t, err)
	if again.Public() != key.Public() || info.Mode() != 0o600 || len(beside) != 1 {
		t.Errorf("%s became %s, with mode %s, among %v", key.Public(), again.Public(), info.Mode(), beside)
	}
}

func TestAKeyIsReadAsEditorsSaveIt(t *testing.T) {
	key, path := newKey(t), filepath.Join(t.TempDir(), "key")
	secret := key.Identity().String()
	for text, sound := range map[string]bool{
		secret: true, "\ufeff# made\r\n\r\n  " + secret + " \t# ours\r\n": true, strings.ToLower(secret): true,
		"": false, secret[:len(secret)-1]: false, secret + "\n" + secret: false, key.Public(): false,
	} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		read, err := ReadKey(path)
		if sound && (err != nil || read.Public() != key.Public()) {
			t.Errorf("%q is not read as the key: %v", text, err)
		}
		if !sound && (err == nil || !strings.Contains(err.Error(), path) ||
			strings.Contains(err.Error(), secret[16:30])) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
