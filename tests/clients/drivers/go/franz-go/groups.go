package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skidway/tests/clients/protocol"
)

// Under the consumer protocol, the sticky balancer stands for the broker's uniform assignor.
var assignors = map[string]kgo.GroupBalancer{
	"range":              kgo.RangeBalancer(),
	"cooperative-sticky": kgo.CooperativeStickyBalancer(),
	"uniform":            kgo.CooperativeStickyBalancer(),
}

func announce(event string) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		protocol.Announce(event, topics)
	}
}

// The client tells of a lost broker, a deleted topic or a coordinator that is loading, and goes on.
func isPassing(err error) bool {
	return protocol.IsDisconnection(err) || kerr.IsRetriable(err)
}

func commit(ctx context.Context, client *kgo.Client, r *kgo.Record) error {
	err := client.CommitRecords(ctx, r)
	for ; isPassing(err); err = client.CommitRecords(ctx, r) {
		time.Sleep(protocol.Backoff)
	}
	// A member that has lost its session joins again, and reads the record once more.
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) {
		return nil
	}
	return err
}

func readAsMember(ctx context.Context, c protocol.Command) error {
	options := []kgo.Opt{
		kgo.ConsumerGroup(c.Group),
		kgo.ConsumeTopics(cmp.Or(c.Pattern, c.Topic)),
		kgo.Balancers(assignors[cmp.Or(c.Assignor, "uniform")]),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(time.Duration(c.SessionMs) * time.Millisecond),
		kgo.HeartbeatInterval(200 * time.Millisecond),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.OnPartitionsAssigned(announce("assigned")),
		kgo.OnPartitionsRevoked(announce("revoked")),
		kgo.OnPartitionsLost(announce("revoked")),
		isolation(c),
	}
	if c.Protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if c.Pattern != "" {
		options = append(options, kgo.ConsumeRegex(), kgo.MetadataMaxAge(time.Second))
	}
	if c.InstanceID != "" {
		options = append(options, kgo.InstanceID(c.InstanceID))
	}
	client, err := connect(c.Properties, options...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil && !isPassing(err) {
			return err
		}
		for _, r := range fetches.Records() {
			if string(r.Value) == "commit" {
				if err := commit(ctx, client, r); err != nil {
					return err
				}
			}
			protocol.Emit("read", []any{r.Topic, r.Partition, r.Offset})
		}
	}
}
