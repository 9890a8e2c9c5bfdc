package object

import (
	"os"
	"strings"
	"testing"
)

func TestSettingsAreTakenAsTypedOrRefusedByName(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	for _, c := range []struct{ address, endpoint, want string }{
		{" S3://logs//dr/site/ \r\n", "HTTP://127.0.0.1:9/", "s3://logs/dr/site"},
		{"s3://logs", "s3.example.test:9000", "s3://logs"},
		{"logs/dr", "", "must be s3://BUCKET/PREFIX"},
		{"https://s3.example.test/logs", "", "--bucket-endpoint"},
		{"s3://id:secret@logs/dr", "", "a bucket's name"},
		{"s3://127.0.0.1:9000/logs", "", "a bucket's name"},
		{"s3://logs/dr/../other", "", `".." cannot be a part`},
		{"s3://logs/" + strings.Repeat("x", 600), "", "at most 512"},
		{"s3://logs/dr", "http://127.0.0.1:9/logs", "the server's URL alone"},
		{"s3://logs/dr", "http://id:secret@127.0.0.1:9", "the server's URL alone"},
	} {
		s, err := Connect(Config{Address: c.address, Endpoint: c.endpoint})
		if err == nil && s.Address() != c.want || err != nil && !strings.Contains(err.Error(), c.want) ||
			err != nil && strings.Contains(err.Error(), "id:secret") {
			t.Errorf("%q at %q gives %v, want %q", c.address, c.endpoint, err, c.want)
		}
	}
}

func TestWithoutCredentialsNoServiceIsAsked(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	_, err := Connect(Config{Address: "s3://logs/dr"})
	if err == nil || !strings.Contains(err.Error(), "needs credentials") {
		t.Errorf("the error is %v", err)
	}
}
