package archive

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// AppendStatements packs some, for a store that is derived from the archive.
func AppendStatements(out []byte, statements []engine.Statement) []byte {
	return appendList(out, statements, func(out []byte, s engine.Statement) []byte {
		out = appendPosition(out, s.At)
		for _, text := range textsOf(&s) {
			out = pack.String(out, *text)
		}
		out = pack.Uint(pack.Uint(pack.Uint(out, uint64(s.ThreadID)), uint64(s.Dialect.Version)), s.Dialect.SQLMode)
		return appendFlags(out, s.Restart, s.Failed, s.Dialect.MariaDB)
	})
}

// ReadStatements undoes AppendStatements.
func ReadStatements(in *pack.Reader) []engine.Statement {
	return readList(in, func(s *engine.Statement) {
		s.At = readPosition(in)
		for _, text := range textsOf(s) {
			*text = in.Text()
		}
		s.ThreadID, s.Dialect.Version, s.Dialect.SQLMode = uint32(in.Uint()), int(in.Uint()), in.Uint()
		readFlags(in, &s.Restart, &s.Failed, &s.Dialect.MariaDB)
	})
}

func textsOf(s *engine.Statement) [6]*string {
	return [...]*string{
		&s.Text, &s.Database, &s.ServerCharset, &s.ServerCollation, &s.DefaultCollations, &s.Dialect.Charset,
	}
}

func appendFile(out []byte, f File) []byte {
	s := f.Summary
	out = pack.String(pack.Uint(appendPosition(out, f.End), uint64(f.Compressed)), s.Digest)
	out = pack.Uint(appendTime(appendTime(out, s.ReadAt), s.Header.Opened), uint64(s.Header.ServerID))
	return appendFlags(out, f.Closed, f.InUse, s.Shutdown, s.Header.AfterStart)
}

func readFiles(in *pack.Reader) []File {
	return readList(in, func(f *File) {
		s := &f.Summary
		f.End, f.Compressed, s.Digest = readPosition(in), int64(in.Uint()), in.Text()
		s.ReadAt, s.Header.Opened, s.Header.ServerID = readTime(in), readTime(in), uint32(in.Uint())
		readFlags(in, &f.Closed, &f.InUse, &s.Shutdown, &s.Header.AfterStart)
	})
}

func appendList[T any](out []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	out = pack.Uint(out, uint64(len(items)))
	for _, item := range items {
		out = appendItem(out, item)
	}
	return out
}

func readList[T any](in *pack.Reader, readItem func(*T)) []T {
	count := in.Count()
	if count == 0 {
		return nil
	}
	items := make([]T, count, count+count/16) // The next ones then find room.
	for i := range items {
		readItem(&items[i])
	}
	return items
}

func appendPosition(out []byte, at stream.Position) []byte {
	out = pack.Uint(pack.String(out, at.Base), uint64(at.Epoch))
	return pack.Uint(pack.Uint(out, uint64(at.File)), uint64(at.Offset))
}

func readPosition(in *pack.Reader) stream.Position {
	return stream.Position{Base: in.Text(), Epoch: uint32(in.Uint()), File: uint32(in.Uint()), Offset: int64(in.Uint())}
}

func appendTime(out []byte, t time.Time) []byte { return pack.Uint(out, uint64(t.UnixMicro())) }

func readTime(in *pack.Reader) time.Time { return time.UnixMicro(int64(in.Uint())).UTC() }

func appendFlags(out []byte, flags ...bool) []byte {
	var bits byte
	for i, set := range flags {
		if set {
			bits |= 1 << i
		}
	}
	return append(out, bits)
}

func readFlags(in *pack.Reader, flags ...*bool) {
	bits := in.Byte()
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
}
