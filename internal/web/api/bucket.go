package api

// BucketStatus says how far the copy in a bucket has come.
type BucketStatus struct {
	Address string `json:"address"`
	// BehindSeconds is the age of the last moment of which it has log, journals and seals.
	BehindSeconds float64 `json:"behind_seconds"`
	// Recoverable says that it is known to have a whole copy.
	Recoverable bool `json:"recoverable"`
	// WaitingBytes are those of snapshots and closed files that have yet to go there.
	WaitingBytes int64 `json:"waiting_bytes"`
	// Sizes is nil until the bucket has answered.
	Sizes       *BucketSizes `json:"bytes,omitempty"`
	CacheSize   int64        `json:"cache_size"`
	LockSeconds float64      `json:"lock_seconds,omitempty"`
	Error       string       `json:"error,omitempty"`
}

// BucketSizes are the bytes that a bucket has, and that the local disk has as its cache.
type BucketSizes struct {
	Stored int64 `json:"stored"`
	Cached int64 `json:"cached"`
}
