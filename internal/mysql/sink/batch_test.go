package sink

import (
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

func TestABatchEndsOnceItHasEnoughBytesOrTransactions(t *testing.T) {
	sized := func(size int64) stream.Transaction { return stream.Transaction{Span: stream.Span{Size: size}} }
	for want, waiting := range map[int][]stream.Transaction{
		2:                 {sized(batchBytes - 1), sized(1), sized(1)},
		1:                 {sized(2 * batchBytes), sized(1)},
		batchTransactions: make([]stream.Transaction, batchTransactions+1),
	} {
		if got := firstBatch(waiting, batchBytes); len(got) != want {
			t.Errorf("the batch has %d transactions, want %d", len(got), want)
		}
	}
}
