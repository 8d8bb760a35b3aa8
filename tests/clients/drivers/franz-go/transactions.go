package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

var inTransaction = map[*kgo.Client]bool{}

func transactionalProducer(ctx context.Context, c command) (*kgo.Client, error) {
	key := fmt.Sprint(c.Properties, c.TransactionalID, c.TimeoutMs, " ", c.Instance)
	if client, found := producers[key]; found {
		return client, nil
	}
	// Later versions name topics by id.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	client, err := connect(c.Properties,
		kgo.MaxVersions(versions),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.TransactionalID(c.TransactionalID),
		kgo.TransactionTimeout(time.Duration(c.TimeoutMs)*time.Millisecond),
	)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, err
	}
	producers[key] = client
	return client, nil
}

func transact(ctx context.Context, c command) ([]int64, error) {
	client, err := transactionalProducer(ctx, c)
	if err != nil {
		return nil, err
	}
	if !inTransaction[client] {
		if err := client.BeginTransaction(); err != nil {
			return nil, err
		}
		inTransaction[client] = true
	}
	offsets, err := send(ctx, client, c)
	if err != nil {
		return nil, err
	}
	for _, next := range c.Offsets {
		if err := sendOffset(ctx, client, c, next); err != nil {
			return nil, err
		}
	}
	if c.End == "open" {
		return offsets, nil
	}
	if err := client.EndTransaction(ctx, c.End == "commit"); err != nil {
		return nil, err
	}
	delete(inTransaction, client)
	return offsets, nil
}

// The library sends only offsets that it has itself consumed, so these are its raw requests.
func sendOffset(ctx context.Context, client *kgo.Client, c command, next position) error {
	id, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: c.TransactionalID, ProducerID: id, ProducerEpoch: epoch, Group: c.Group}
	for {
		added, err := add.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if added.ErrorCode == 0 {
			break
		}
		if added.ErrorCode != kerr.ConcurrentTransactions.Code {
			return kerr.ErrorForCode(added.ErrorCode)
		}
		time.Sleep(20 * time.Millisecond)
	}
	commit := kmsg.NewTxnOffsetCommitRequest()
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = c.TransactionalID, id, epoch, c.Group
	partition := kmsg.TxnOffsetCommitRequestTopicPartition{Partition: next.Partition, Offset: next.Offset, LeaderEpoch: -1}
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: next.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}},
	}
	committed, err := commit.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}
