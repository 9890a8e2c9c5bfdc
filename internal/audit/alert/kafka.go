package alert

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

// kafka is an idempotent producer. What an attempt leaves unanswered stays with the client, whose own retries a
// broker knows as repeats, and the next attempt waits for that.
type kafka struct {
	to      receiver.Address
	allowed receiver.Allowlist
	client  *kgo.Client
	// limit is the size of a batch of records. It falls when a broker refuses one.
	limit int

	// bodies are being delivered, and taken says which of them the brokers have.
	bodies [][]byte
	taken  []bool
	flight *flight

	// barred gets the error for a broker that the cluster names, and no admin has allowed.
	barred      chan error
	dialFailure atomic.Pointer[error]
}

// flight is the records that the client holds. Once done is closed, failures has an outcome for each body.
type flight struct {
	done     chan struct{}
	failures []error
}

func newKafka(to receiver.Address, allowed receiver.Allowlist) *kafka {
	return &kafka{to: to, allowed: allowed, limit: to.MaxSize, barred: make(chan error, 1)}
}

func (*kafka) batch() int { return 5000 }

func (k *kafka) connect(ctx context.Context) (err error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(k.to.Places()...), kgo.Dialer(k.dial), kgo.ClientID("afterimage"), kgo.DisableClientMetrics(),
		kgo.DefaultProduceTopic(strings.TrimPrefix(k.to.URL.Path, "/")), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.MetadataMinAge(250 * time.Millisecond),
		// Nothing leaves until all is buffered. So a record that fails takes all later ones of its partition along.
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32),
		// A broker then measures what this does.
		kgo.ProducerBatchMaxBytes(int32(k.limit)), kgo.ProducerBatchCompression(kgo.NoCompression()),
	}
	if k.to.URL.User != nil {
		options = append(options, kgo.SASL(k.login()))
	}
	if k.client, err = kgo.NewClient(options...); err != nil {
		return err
	}
	// A producer would go on trying a wrong address or password, and not say so.
	if err = k.client.Ping(ctx); err != nil {
		k.close()
	}
	return err
}

func (k *kafka) login() sasl.Mechanism {
	user := k.to.URL.User.Username()
	password, _ := k.to.URL.User.Password()
	switch k.to.Mechanism() {
	case "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	}
	return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
}

func (k *kafka) dial(ctx context.Context, network, place string) (net.Conn, error) {
	conn, err := dial(ctx, network, place, k.to.TLS, k.allowed)
	if err != nil {
		k.dialFailure.Store(&err)
	}
	if _, barred := errors.AsType[receiver.NotAllowedError](err); barred {
		select {
		case k.barred <- fmt.Errorf("its broker %w", err):
		default:
		}
	}
	return conn, err
}

func (k *kafka) send(ctx context.Context, bodies [][]byte) error {
	if !sameBodies(bodies, k.bodies) {
		if k.flight != nil { // A mask has widened.
			k.close()
		}
		k.bodies, k.taken = bodies, make([]bool, len(bodies))
	}
	for {
		if err := k.launch(ctx); err != nil {
			return err
		}
		select {
		case <-k.flight.done:
		case err := <-k.barred:
			return err
		case <-ctx.Done():
			if cause := k.dialFailure.Swap(nil); cause != nil {
				return *cause
			}
			return errors.New("its brokers have not acknowledged them; see that the topic has enough replicas in sync")
		}
		err := k.land()
		if err == nil {
			k.bodies = nil
			return nil
		}
		k.close()
		tooLarge := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
		if !tooLarge {
			return err
		}
		if k.limit == receiver.LeastKafkaSize {
			return fmt.Errorf("it refuses even %d bytes; raise the topic's max.message.bytes", k.limit)
		}
		k.limit = max(k.limit/2, receiver.LeastKafkaSize)
	}
}

// launch hands the client what the brokers lack, unless it has that already.
func (k *kafka) launch(ctx context.Context) error {
	if k.flight != nil {
		return nil
	}
	if k.client == nil {
		if err := k.connect(ctx); err != nil {
			return err
		}
	}
	records := make([][]*kgo.Record, len(k.bodies))
	for i, body := range k.bodies {
		if k.taken[i] {
			continue
		}
		var err error
		if records[i], err = kafkaRecords(body, k.limit); err != nil {
			return err
		}
	}
	f, client := &flight{make(chan struct{}), make([]error, len(k.bodies))}, k.client
	lasting := context.WithoutCancel(ctx) // Closing the client ends it.
	var answers sync.WaitGroup
	for i := range records {
		for _, record := range records[i] {
			answers.Add(1)
			client.Produce(lasting, record, func(_ *kgo.Record, err error) { // The client calls one at a time.
				if err != nil {
					f.failures[i] = err
				}
				answers.Done()
			})
		}
	}
	go func() {
		_ = client.Flush(lasting) // Each record has its own outcome.
		answers.Wait()
		close(f.done)
	}()
	k.flight = f
	return nil
}

// land notes what the brokers have taken of a flight that is done, and returns its first failure.
func (k *kafka) land() error {
	failures := k.flight.failures
	k.flight = nil
	k.dialFailure.Store(nil)
	for i, err := range failures {
		k.taken[i] = err == nil
	}
	if i := slices.Index(k.taken, false); i >= 0 {
		return failures[i]
	}
	return nil
}

func (k *kafka) close() {
	if k.client != nil {
		k.client.Close()
	}
	k.client, k.flight = nil, nil
}
