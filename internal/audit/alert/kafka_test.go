package alert

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

func startKafka(t testing.TB, partitions int32, options ...kfake.Opt) (*kfake.Cluster, Sender) {
	cluster, err := kfake.NewCluster(append(options, kfake.SeedTopics(partitions, "audit"))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	return cluster, Sender{Receiver: "kafka://" + cluster.ListenAddrs()[0] + "/audit", Allowlist: loopback}
}

// consume reads the topic until it has enough.
func consume(t *testing.T, cluster *kfake.Cluster, enough func([]*kgo.Record) bool) (records []*kgo.Record) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("audit"))
	check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for len(records) == 0 || !enough(records) {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func endsWith(body []byte) func([]*kgo.Record) bool {
	return func(records []*kgo.Record) bool { return bytes.Equal(records[len(records)-1].Value, body) }
}

func TestKafkaGetsEachRowsChangesInOrderAndInBatches(t *testing.T) {
	t.Parallel()
	cluster, sender := startKafka(t, 4)
	var requests, unsafe atomic.Int32
	cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.ProduceRequest)
		var batch kmsg.RecordBatch
		err := batch.ReadFrom(request.Topics[0].Partitions[0].Records)
		if err != nil || batch.ProducerID < 0 || request.Acks != -1 {
			unsafe.Add(1)
		}
		if requests.Add(1) == 2 {
			cluster.KeepControl()
			return nil, errors.New("the connection breaks"), true
		}
		return nil, nil, false
	})
	const alerts, rows = 6000, 50
	var bodies [][]byte
	for i := range alerts {
		bodies = append(bodies, update(t, i, i%rows, fmt.Sprint(i)))
	}
	check(t, deliver(t, sender, bodies...))
	if requests.Load() > 30 || unsafe.Load() > 0 {
		t.Errorf("%d of %d requests lack a producer's id or acks from all", unsafe.Load(), requests.Load())
	}
	seen, used := map[int]int{}, map[int32]bool{}
	for _, record := range consume(t, cluster, func(all []*kgo.Record) bool { return len(all) >= alerts }) {
		var id int
		const key = `{"source":"main","database":"shop","table":"items","key":{"id":"%d"}}`
		_, err := fmt.Sscanf(string(record.Key), key, &id)
		if err != nil || !bytes.Equal(record.Value, bodies[seen[id]*rows+id]) {
			t.Fatalf("change %d of %s is %s (%v)", seen[id], record.Key, record.Value, err)
		}
		seen[id]++
		used[record.Partition] = true
	}
	if len(used) != 4 {
		t.Errorf("the rows are in the partitions %v", used)
	}
}

func TestAKafkaKeyIsMaskedAndBounded(t *testing.T) {
	t.Parallel()
	cluster, sender := startKafka(t, 1)
	sender.Mask = func(body []byte) ([]byte, error) {
		return bytes.ReplaceAll(body, []byte("41114111"), []byte("<masked>")), nil
	}
	long := bytes.Replace(update(t, 2, 77, ""), []byte("77"), bytes.Repeat([]byte("7"), 3000), 1)
	check(t, deliver(t, sender, update(t, 1, 41114111, ""), long))
	records := consume(t, cluster, endsWith(long))
	if masked, hashed := string(records[0].Key), string(records[1].Key); !strings.Contains(masked, `"id":"<masked>"`) ||
		!strings.Contains(hashed, "key_sha256") || len(hashed) > longestKey {
		t.Errorf("the keys are %s and %s", masked, hashed)
	}
}

func TestARecordThatIsTooLargeForKafkaArrivesInParts(t *testing.T) {
	t.Parallel()
	cluster, sender := startKafka(t, 1, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "100000"}))
	first, large, last := update(t, 1, 1, ""), update(t, 2, 2, strings.Repeat(`é"`, 150_000)), update(t, 3, 3, "")
	check(t, deliver(t, sender, first, large, last))
	records := consume(t, cluster, endsWith(last))
	parts, shortened := records[1:len(records)-2], records[len(records)-2]
	var whole strings.Builder
	for _, record := range parts {
		var piece part
		check(t, json.Unmarshal(record.Value, &piece))
		whole.WriteString(piece.Text)
		if !bytes.Equal(record.Key, shortened.Key) {
			t.Errorf("a part has the key %s", record.Key)
		}
	}
	var short message
	check(t, json.Unmarshal(shortened.Value, &short))
	if !bytes.Equal(records[0].Value, first) || whole.String() != string(large) || short.Parts != len(parts) {
		t.Errorf("%d parts of %d make up %d bytes of %d", len(parts), short.Parts, whole.Len(), len(large))
	}
}

func TestKafkaOverTLSWithALogin(t *testing.T) {
	t.Parallel()
	web, trusted := serveTLS(t, nil)
	for option, mechanism := range map[string]string{
		"": "SCRAM-SHA-512", "?sasl=scram-sha-256": "SCRAM-SHA-256", "?sasl=plain": "PLAIN",
	} {
		cluster, _ := startKafka(t, 1, kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}), kfake.EnableSASL(),
			kfake.Superuser(mechanism, "ann", "S3cr3t/"))
		send := func(password string, allowed receiver.Allowlist) error {
			url := "kafka+tls://ann:" + password + "@" + cluster.ListenAddrs()[0] + "/audit" + option
			return deliver(t, Sender{Receiver: url, Allowlist: allowed}, update(t, 1, 1, ""))
		}
		check(t, send("S3cr3t%2F", trusted))
		wantError(t, send("S3cr3t", trusted), "")
		wantError(t, send("S3cr3t%2F", loopback), "unknown authority")
	}
}

func TestKafkaSaysWhatKeepsItFromSending(t *testing.T) {
	t.Parallel()
	cluster, sender := startKafka(t, 1)
	missing := sender
	missing.Receiver += "-missing"
	wantError(t, deliver(t, missing, update(t, 1, 1, "")), "UNKNOWN_TOPIC")

	check(t, cluster.MoveTopicPartition("audit", 0, 1))
	sender.Allowlist = receiver.Allowlist{{Place: cluster.ListenAddrs()[0]}}
	wantError(t, deliver(t, sender, update(t, 1, 1, "")), "is not allowed to receive rows")
}

func TestKafkaIsNotSentAgainWhatItIsSlowToAcknowledge(t *testing.T) {
	t.Parallel()
	cluster, sender := startKafka(t, 1)
	attempt, giveUp := context.WithCancel(t.Context())
	answer := make(chan struct{})
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		giveUp()
		cluster.SleepControl(func() { <-answer })
		return nil, nil, false
	})
	k := newKafka(address(t, sender.Receiver), loopback)
	defer k.close()
	first, last := update(t, 1, 1, ""), update(t, 2, 1, "")
	wantError(t, k.send(attempt, [][]byte{first}), "not acknowledged")
	close(answer)
	check(t, k.send(t.Context(), [][]byte{first}))
	check(t, k.send(t.Context(), [][]byte{last}))
	if records := consume(t, cluster, endsWith(last)); len(records) != 2 {
		t.Errorf("the topic has %d records", len(records))
	}
}

func TestABrokerThatHangsDoesNotKeepItsSenderFromStopping(t *testing.T) {
	t.Parallel()
	cluster, sender := startKafka(t, 1)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	hanging := make(chan struct{})
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		hanging <- struct{}{}
		return nil, nil, true
	})
	go func() {
		if conn, err := silent.Accept(); err == nil {
			defer conn.Close()
			hanging <- struct{}{}
			<-t.Context().Done()
		}
	}()
	for _, url := range []string{sender.Receiver, "kafka://" + silent.Addr().String() + "/audit"} {
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			<-hanging
			stop()
		}()
		k := newKafka(address(t, url), loopback)
		wantError(t, k.send(ctx, [][]byte{update(t, 1, 1, "")}), "")
		k.close()
	}
}
