package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

func TestAHangUpIsNoEmptyAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	err := Client{URL: server.URL}.Ask(t.Context(), Searching, trail.Query{}, "jsonl", io.Discard)
	if err == nil || errors.Is(err, io.EOF) {
		t.Errorf("the error is %v", err)
	}
}
