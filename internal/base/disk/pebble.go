package disk

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// ErrDamaged means that a store's files do not hold what was written to them.
var ErrDamaged = errors.New("is damaged")

// A store's own keys sort before and after every key that its owner uses.
var (
	formatKey = []byte("\x00format")
	// chainKey comes with the first commit. Each commit adds a link after it and removes the link before,
	// so a commit that is lost from between others leaves two.
	chainKey = []byte{0xff}
)

func linkKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64(bytes.Clone(chainKey), number)
}

// Store is a Pebble store of data that can be derived again. It is safe for concurrent use.
//
// Invariant: it holds all commits up to some point, and a read that returns no error has missed
// nothing. At the first sign of anything else it fails for good, and its owner goes on with Reopen.
type Store struct {
	Reader
	config StoreConfig
	files  *storeFS
	db     *pebble.DB

	health context.Context
	end    context.CancelCauseFunc

	committing sync.Mutex
	link       uint64

	mu     sync.Mutex
	users  int
	closed bool
}

// Err returns why the store has failed, or nil.
func (s *Store) Err() error { return context.Cause(s.health) }

// OnFailure calls a function in a goroutine of its own once the store has failed, unless stop is called first.
func (s *Store) OnFailure(call func()) (stop func() bool) { return context.AfterFunc(s.health, call) }

func (s *Store) fail(cause error, damaged bool) {
	what, _, _ := strings.Cut(cause.Error(), "\n")
	if name, folder := s.config.Format.Name, s.config.Folder; damaged {
		s.end(fmt.Errorf("the %s in %s %w (%s)", name, folder, ErrDamaged, what))
	} else {
		s.end(fmt.Errorf("the %s in %s has failed: %w", name, folder, cause))
	}
}

// Damaged fails the store over something that its owner has found, and returns Err.
func (s *Store) Damaged(cause error) error {
	s.fail(cause, true)
	return s.Err()
}

// judge returns the outcome of a read.
func (s *Store) judge(err error) error {
	if err != nil && !blamesHost(err) {
		s.fail(err, true)
	}
	if failure := s.Err(); failure != nil {
		return failure
	}
	return err
}

// acquire keeps Pebble open until release.
func (s *Store) acquire() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if s.closed {
		return fmt.Errorf("the %s in %s is closed", s.config.Format.Name, s.config.Folder)
	}
	s.users++
	return nil
}

func (s *Store) release() {
	s.mu.Lock()
	s.users--
	last := s.closed && s.users == 0
	s.mu.Unlock()
	if last {
		_ = s.db.Close() // Close has returned, and what this may lose is derived again.
	}
}

// Close closes the store, or has its last reader do so.
func (s *Store) Close() error {
	s.mu.Lock()
	last := !s.closed && s.users == 0
	s.closed = true
	s.mu.Unlock()
	if !last {
		return nil
	}
	return s.db.Close()
}

func (s *Store) write(do func() error) error {
	if err := s.acquire(); err != nil {
		return err
	}
	defer s.release()
	err := do()
	if failure := s.Err(); failure != nil {
		return failure
	}
	return err
}

// Commit applies a batch that belongs to no store, which must then be reset or dropped. It is durable after Sync.
func (s *Store) Commit(batch *pebble.Batch) error {
	return s.write(func() error {
		s.committing.Lock()
		defer s.committing.Unlock()
		err := batch.Set(linkKey(s.link+1), nil, nil)
		if err == nil && s.link == 0 {
			err = batch.Set(chainKey, nil, nil)
		} else if err == nil {
			err = batch.Delete(linkKey(s.link), nil)
		}
		if err == nil {
			err = s.db.Apply(batch, pebble.NoSync)
		}
		if err == nil {
			s.link++
		}
		return err
	})
}

func (s *Store) commitOne(fill func(*pebble.Batch) error) error {
	var batch pebble.Batch
	if err := fill(&batch); err != nil {
		return err
	}
	return s.Commit(&batch)
}

// Set commits one value.
func (s *Store) Set(key, value []byte) error {
	return s.commitOne(func(batch *pebble.Batch) error { return batch.Set(key, value, nil) })
}

// Delete commits the removal of one key.
func (s *Store) Delete(key []byte) error {
	return s.commitOne(func(batch *pebble.Batch) error { return batch.Delete(key, nil) })
}

// DeleteRange commits the removal of the keys from one up to, and without, another.
func (s *Store) DeleteRange(from, beyond []byte) error {
	return s.commitOne(func(batch *pebble.Batch) error { return batch.DeleteRange(from, beyond, nil) })
}

// Sync makes all commits durable.
func (s *Store) Sync() error {
	return s.write(func() error { return s.db.LogData(nil, pebble.Sync) })
}

// Compact rewrites the store's files without what has been removed.
func (s *Store) Compact(ctx context.Context) error {
	return s.write(func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer s.OnFailure(cancel)()
		flushed, err := s.db.AsyncFlush()
		if err != nil {
			return err
		}
		select {
		case <-flushed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		return s.db.Compact(ctx, []byte{0}, []byte{0xff, 0xff}, false)
	})
}

// Rewrite is Compact for every file, also one that has kept what was removed for a snapshot. Pebble leaves the last
// level alone, unless a newer file overlaps it. So this first writes the two keys that all others lie between.
func (s *Store) Rewrite(ctx context.Context) error {
	if err := s.Compact(ctx); err != nil {
		return err
	}
	if err := s.Set(formatKey, s.config.Format.Header()); err != nil {
		return err
	}
	return s.Compact(ctx)
}

// Metrics returns zeros once the store has failed.
func (s *Store) Metrics() *pebble.Metrics {
	if s.acquire() != nil {
		return &pebble.Metrics{}
	}
	defer s.release()
	return s.db.Metrics()
}

type storeLogger struct {
	log   *slog.Logger
	store *Store
}

func (l storeLogger) Infof(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }

func (l storeLogger) Errorf(format string, args ...any) {
	if l.store.Err() == nil { // After that, each error is the same news.
		l.log.Error(fmt.Sprintf(format, args...))
	}
}

// Fatalf can return, since a store that has failed neither writes nor answers.
func (l storeLogger) Fatalf(format string, args ...any) {
	l.store.fail(fmt.Errorf(format, args...), true)
}
