package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type record struct {
	Partition  int32        `json:"partition"`
	Offset     int64        `json:"offset"`
	Key        *string      `json:"key"`
	Value      *string      `json:"value"`
	Headers    [][2]*string `json:"headers"`
	Timestamp  int64        `json:"timestamp"`
	AppendTime bool         `json:"append_time"`
}

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// Producers outlive a command, and so keep their ids and sequences.
var producers = map[string]*kgo.Client{}

func toBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func toText(bytes []byte) *string {
	if bytes == nil {
		return nil
	}
	text := string(bytes)
	return &text
}

func producer(c command) (*kgo.Client, error) {
	key := fmt.Sprint(c.Properties, c.Codec, c.Idempotent)
	if client, found := producers[key]; found {
		return client, nil
	}
	options := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codecs[c.Codec])}
	if !c.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	}
	client, err := connect(c.Properties, options...)
	if err == nil {
		producers[key] = client
	}
	return client, err
}

func produce(ctx context.Context, c command) ([]int64, error) {
	client, err := producer(c)
	if err != nil {
		return nil, err
	}
	return send(ctx, client, c)
}

func send(ctx context.Context, client *kgo.Client, c command) ([]int64, error) {
	var sent []*kgo.Record
	for _, r := range c.Records {
		next := &kgo.Record{
			Topic:     c.Topic,
			Partition: r.Partition,
			Key:       toBytes(r.Key),
			Value:     toBytes(r.Value),
			Timestamp: time.UnixMilli(r.Timestamp),
		}
		for _, header := range r.Headers {
			next.Headers = append(next.Headers, kgo.RecordHeader{Key: *header[0], Value: toBytes(header[1])})
		}
		sent = append(sent, next)
	}
	err := client.ProduceSync(ctx, sent...).FirstErr()
	offsets := []int64{}
	for _, r := range sent {
		offsets = append(offsets, r.Offset)
	}
	return offsets, err
}

func received(r *kgo.Record) record {
	headers := [][2]*string{}
	for _, header := range r.Headers {
		headers = append(headers, [2]*string{&header.Key, toText(header.Value)})
	}
	appendTime := r.Attrs.TimestampType() == 1
	return record{r.Partition, r.Offset, toText(r.Key), toText(r.Value), headers, r.Timestamp.UnixMilli(), appendTime}
}

func consume(ctx context.Context, c command) ([]record, error) {
	start := map[string]map[int32]kgo.Offset{c.Topic: {c.Partition: kgo.NewOffset().At(c.Offset)}}
	client, err := connect(c.Properties, kgo.ConsumePartitions(start), isolation(c))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var records []record
	for len(records) < c.Count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(r *kgo.Record) { records = append(records, received(r)) })
	}
	return records, nil
}

func isolation(c command) kgo.Opt {
	if c.Isolation == "read_committed" {
		return kgo.FetchIsolationLevel(kgo.ReadCommitted())
	}
	return kgo.FetchIsolationLevel(kgo.ReadUncommitted())
}
