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
		// It tells of a broker that it cannot reach, or of a topic that was deleted, and goes on.
		err := fetches.Err()
		isDeleted := errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition)
		if err != nil && !protocol.IsDisconnection(err) && !isDeleted {
			return err
		}
		for _, r := range fetches.Records() {
			if string(r.Value) == "commit" {
				if err := client.CommitRecords(ctx, r); err != nil {
					return err
				}
			}
			protocol.Emit("read", []any{r.Topic, r.Partition, r.Offset})
		}
	}
}
