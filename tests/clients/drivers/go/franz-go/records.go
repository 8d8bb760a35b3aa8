package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skidway/tests/clients/protocol"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

type producer struct{ *kgo.Client }

func newProducer(ctx context.Context, c protocol.Command) (protocol.Producer, error) {
	options := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())}
	if c.TransactionalID != "" {
		return newTransactionalProducer(ctx, c, options)
	}
	options = append(options, kgo.ProducerBatchCompression(codecs[c.Codec]))
	if !c.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	}
	client, err := connect(c.Properties, options...)
	return producer{client}, err
}

func (p producer) Send(ctx context.Context, c protocol.Command) ([]int64, error) {
	var sent []*kgo.Record
	for _, r := range c.Records {
		next := &kgo.Record{
			Topic:     c.Topic,
			Partition: r.Partition,
			Key:       protocol.Bytes(r.Key),
			Value:     protocol.Bytes(r.Value),
			Timestamp: time.UnixMilli(r.Timestamp),
		}
		for _, header := range r.Headers {
			next.Headers = append(next.Headers, kgo.RecordHeader{Key: *header[0], Value: protocol.Bytes(header[1])})
		}
		sent = append(sent, next)
	}
	err := p.ProduceSync(ctx, sent...).FirstErr()
	offsets := []int64{}
	for _, r := range sent {
		offsets = append(offsets, r.Offset)
	}
	return offsets, err
}

func received(r *kgo.Record) protocol.Record {
	headers := [][2]*string{}
	for _, header := range r.Headers {
		headers = append(headers, [2]*string{&header.Key, protocol.Text(header.Value)})
	}
	appendTime := r.Attrs.TimestampType() == 1
	return protocol.Record{
		Partition:  r.Partition,
		Offset:     r.Offset,
		Key:        protocol.Text(r.Key),
		Value:      protocol.Text(r.Value),
		Headers:    headers,
		Timestamp:  r.Timestamp.UnixMilli(),
		AppendTime: &appendTime,
	}
}

func consume(ctx context.Context, c protocol.Command) ([]protocol.Record, error) {
	start := map[string]map[int32]kgo.Offset{c.Topic: {c.Partition: kgo.NewOffset().At(c.Offset)}}
	client, err := connect(c.Properties, kgo.ConsumePartitions(start), isolation(c))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var records []protocol.Record
	for len(records) < c.Count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(r *kgo.Record) { records = append(records, received(r)) })
	}
	return records, nil
}

func isolation(c protocol.Command) kgo.Opt {
	if c.Isolation == "read_committed" {
		return kgo.FetchIsolationLevel(kgo.ReadCommitted())
	}
	return kgo.FetchIsolationLevel(kgo.ReadUncommitted())
}
