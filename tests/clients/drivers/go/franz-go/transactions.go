package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"skidway/tests/clients/protocol"
)

func newTransactionalProducer(ctx context.Context, c protocol.Command, options []kgo.Opt) (protocol.Producer, error) {
	// Later versions name topics by id.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	options = append(options,
		kgo.MaxVersions(versions),
		kgo.TransactionalID(c.TransactionalID),
		kgo.TransactionTimeout(time.Duration(c.TimeoutMs)*time.Millisecond),
	)
	client, err := connect(c.Properties, options...)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return producer{client}, nil
}

func (p producer) Begin() error {
	return p.BeginTransaction()
}

func (p producer) End(ctx context.Context, commit bool) error {
	return p.EndTransaction(ctx, kgo.TransactionEndTry(commit))
}

// The library sends only offsets that it has itself consumed, so these are its raw requests.
func (p producer) SendOffset(ctx context.Context, c protocol.Command, next protocol.Position) error {
	id, epoch, err := p.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: c.TransactionalID, ProducerID: id, ProducerEpoch: epoch, Group: c.Group}
	for {
		added, err := add.RequestWith(ctx, p)
		if err != nil {
			return err
		}
		if added.ErrorCode == 0 {
			break
		}
		if added.ErrorCode != kerr.ConcurrentTransactions.Code {
			return kerr.ErrorForCode(added.ErrorCode)
		}
		time.Sleep(protocol.Backoff)
	}
	commit := kmsg.NewTxnOffsetCommitRequest()
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = c.TransactionalID, id, epoch, c.Group
	partition := kmsg.TxnOffsetCommitRequestTopicPartition{Partition: next.Partition, Offset: next.Offset, LeaderEpoch: -1}
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: next.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}},
	}
	committed, err := commit.RequestWith(ctx, p)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}
