package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/afterimage-db/afterimage/internal/audit/proof"
	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func bucketFlags(flags *pflag.FlagSet, address, endpoint *string, usage string) {
	flags.StringVar(address, "bucket", "", usage)
	flags.StringVar(endpoint, "bucket-endpoint", "", "`URL` of that bucket's server, if it is not Amazon's")
}

// ageFlag is a length of time, in days and years too.
type ageFlag time.Duration

func (f *ageFlag) String() string { return "0" }
func (f *ageFlag) Type() string   { return "age" }

// longestLock is the most that S3 takes.
const longestLock = 100 * 365 * 24 * time.Hour

func (f *ageFlag) Set(text string) error {
	age, err := when.Keeping(text)
	switch {
	case err != nil:
		return err
	case age > longestLock:
		return errors.New("a lock lasts 100 years at most, and nobody can shorten it")
	}
	*f = ageFlag(age)
	return nil
}

// describeBucket leaves its error to the sources' warnings, unless it is alone.
func describeBucket(b *api.BucketStatus, alone bool) string {
	if b == nil {
		return ""
	}
	text := fmt.Sprintf("\nbucket: %s is %.1fs behind", b.Address, b.BehindSeconds)
	if !b.Recoverable {
		text = fmt.Sprintf("\nbucket: %s is not known to have a whole copy", b.Address)
	}
	if b.Sizes != nil {
		text += fmt.Sprintf("; it has %s, and the cache %s of %s", describeSize(b.Sizes.Stored),
			describeSize(b.Sizes.Cached), describeSize(b.CacheSize))
	}
	if b.WaitingBytes > 0 {
		text += fmt.Sprintf("; %s of snapshots and closed files are on their way", describeSize(b.WaitingBytes))
	}
	if b.LockSeconds > 0 {
		text += "; each object is locked for " + describeLock(time.Duration(b.LockSeconds)*time.Second)
	}
	text += "\n"
	if alone && b.Error != "" {
		text += "bucket: warning: " + b.Error + "\n"
	}
	return text
}

func describeLock(lock time.Duration) string {
	if day := 24 * time.Hour; lock%day == 0 {
		return english.Plural(int(lock/day), "day", "")
	}
	return lock.String()
}

// openCopy lets a stopped mirror's folder be read with the files that are only in its bucket.
func openCopy(ctx context.Context, config *proof.Config, where object.Config) error {
	if where.Address == "" {
		return bucket.CheckWithout(config.Files, config.Folder)
	}
	objects, err := object.Connect(where)
	if err != nil {
		return err
	}
	b := &bucket.Bucket{Objects: objects, Files: config.Files, Folder: config.Folder}
	config.Files, config.Anchors = b.NewCache(ctx), b.Anchors(ctx)
	return nil
}
