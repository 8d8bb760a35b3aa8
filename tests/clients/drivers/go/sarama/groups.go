package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"skidway/tests/clients/protocol"
)

var assignors = map[string]func() sarama.BalanceStrategy{
	"range":              sarama.NewBalanceStrategyRange,
	"cooperative-sticky": sarama.NewBalanceStrategyCooperativeSticky,
}

type handler struct{}

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	own := map[string][]int32{claim.Topic(): {claim.Partition()}}
	protocol.Announce("assigned", own)
	defer protocol.Announce("revoked", own)
	for message := range claim.Messages() {
		if string(message.Value) == "commit" {
			session.MarkMessage(message, "")
			// It tries once and reports nothing. A second call has work only if the first met a stale coordinator.
			session.Commit()
			session.Commit()
		}
		protocol.Emit("read", []any{message.Topic, message.Partition, message.Offset})
	}
	return nil
}

// The library gives up on a coordinator that is moving after a few tries, and leaves the rest to its caller.
func isCoordinatorMoving(err error) bool {
	moving := []error{
		sarama.ErrNotCoordinatorForConsumer,
		sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrOffsetsLoadInProgress,
	}
	return slices.ContainsFunc(moving, func(code error) bool { return errors.Is(err, code) })
}

func readAsMember(ctx context.Context, c protocol.Command) error {
	seeds, config, err := configure(c)
	if err != nil {
		return err
	}
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Group.InstanceId = c.InstanceID
	config.Consumer.Group.Session.Timeout = time.Duration(c.SessionMs) * time.Millisecond
	config.Consumer.Group.Heartbeat.Interval = 200 * time.Millisecond
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{assignors[c.Assignor]()}
	group, err := sarama.NewConsumerGroup(seeds, c.Group, config)
	if err != nil {
		return err
	}
	defer group.Close()
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{c.Topic}, handler{})
		if protocol.IsDisconnection(err) || isCoordinatorMoving(err) {
			err = nil
			time.Sleep(protocol.Backoff)
		}
	}
	return err
}
