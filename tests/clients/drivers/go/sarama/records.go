package main

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"

	"skidway/tests/clients/protocol"
)

type producer struct{ client sarama.SyncProducer }

func newProducer(_ context.Context, c protocol.Command) (protocol.Producer, error) {
	seeds, config, err := configure(c)
	if err != nil {
		return nil, err
	}
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	if c.TransactionalID != "" {
		config.Producer.Transaction.ID = c.TransactionalID
		config.Producer.Transaction.Timeout = time.Duration(c.TimeoutMs) * time.Millisecond
	} else if err := config.Producer.Compression.UnmarshalText([]byte(c.Codec)); err != nil {
		return nil, err
	}
	if c.Idempotent || c.TransactionalID != "" {
		config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	}
	client, err := sarama.NewSyncProducer(seeds, config)
	return producer{client}, err
}

func encoder(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.StringEncoder(*text)
}

func (p producer) Send(_ context.Context, c protocol.Command) ([]int64, error) {
	var sent []*sarama.ProducerMessage
	for _, r := range c.Records {
		next := &sarama.ProducerMessage{
			Topic:     c.Topic,
			Partition: r.Partition,
			Key:       encoder(r.Key),
			Value:     encoder(r.Value),
			Timestamp: time.UnixMilli(r.Timestamp),
		}
		for _, header := range r.Headers {
			next.Headers = append(next.Headers, sarama.RecordHeader{Key: protocol.Bytes(header[0]), Value: protocol.Bytes(header[1])})
		}
		sent = append(sent, next)
	}
	err := p.client.SendMessages(sent)
	if each, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		return nil, each[0]
	}
	offsets := []int64{}
	for _, message := range sent {
		offsets = append(offsets, message.Offset)
	}
	return offsets, err
}

func (p producer) Begin() error {
	return p.client.BeginTxn()
}

func (p producer) SendOffset(_ context.Context, c protocol.Command, next protocol.Position) error {
	offset := &sarama.PartitionOffsetMetadata{Partition: next.Partition, Offset: next.Offset, LeaderEpoch: -1}
	return p.client.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{next.Topic: {offset}}, c.Group)
}

func (p producer) End(_ context.Context, commit bool) error {
	if commit {
		return p.client.CommitTxn()
	}
	return p.client.AbortTxn()
}

func (p producer) Close() {
	_ = p.client.Close()
}

func received(message *sarama.ConsumerMessage) protocol.Record {
	headers := [][2]*string{}
	for _, header := range message.Headers {
		headers = append(headers, [2]*string{protocol.Text(header.Key), protocol.Text(header.Value)})
	}
	return protocol.Record{
		Partition: message.Partition,
		Offset:    message.Offset,
		Key:       protocol.Text(message.Key),
		Value:     protocol.Text(message.Value),
		Headers:   headers,
		Timestamp: message.Timestamp.UnixMilli(),
	}
}

func consume(ctx context.Context, c protocol.Command) ([]protocol.Record, error) {
	seeds, config, err := configure(c)
	if err != nil {
		return nil, err
	}
	config.Consumer.Return.Errors = true
	client, err := sarama.NewConsumer(seeds, config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	partition, err := client.ConsumePartition(c.Topic, c.Partition, c.Offset)
	if err != nil {
		return nil, err
	}
	defer partition.Close()
	var records []protocol.Record
	for len(records) < c.Count {
		select {
		case message := <-partition.Messages():
			records = append(records, received(message))
		case err := <-partition.Errors():
			return nil, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return records, nil
}
