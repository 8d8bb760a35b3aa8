// Package protocol has what the Go drivers share. docs/testing.md describes the commands.
package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Backoff is short, so that a client is back soon after a broker restarts.
const Backoff = 20 * time.Millisecond

// Command has the fields of every command.
type Command struct {
	Command         string
	Properties      map[string]string
	Topic           string
	Partition       int32
	Partitions      int32
	Replicas        int16
	Configs         map[string]*string
	Offset          int64
	Timestamp       int64
	Count           int
	Isolation       string
	Codec           string
	Idempotent      bool
	Records         []Record
	Group           string
	Protocol        string
	Assignor        string
	Pattern         string
	InstanceID      string `json:"instance_id"`
	SessionMs       int    `json:"session_ms"`
	TransactionalID string `json:"transactional_id"`
	TimeoutMs       int    `json:"timeout_ms"`
	Instance        int
	Offsets         []Position
	End             string
}

// Seeds are the addresses to bootstrap from.
func (c Command) Seeds() []string {
	return strings.Split(c.Properties["bootstrap.servers"], ",")
}

// Position is an offset to commit.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Record is one that is sent or received. AppendTime is nil if the library does not tell.
type Record struct {
	Partition  int32        `json:"partition"`
	Offset     int64        `json:"offset"`
	Key        *string      `json:"key"`
	Value      *string      `json:"value"`
	Headers    [][2]*string `json:"headers"`
	Timestamp  int64        `json:"timestamp"`
	AppendTime *bool        `json:"append_time"`
}

// Producer is a library's producer, which is transactional if its command had a transactional id.
type Producer interface {
	Send(context.Context, Command) ([]int64, error)
	Begin() error
	SendOffset(context.Context, Command, Position) error
	End(ctx context.Context, commit bool) error
	Close()
}

// Library is what differs between the drivers.
type Library struct {
	NewProducer func(context.Context, Command) (Producer, error)
	Consume     func(context.Context, Command) ([]Record, error)
	// ReadAsMember leaves the group and returns when the context ends.
	ReadAsMember func(context.Context, Command) error
	Administer   func(context.Context, Command) (any, error)
}

// Bytes keeps null apart from empty.
func Bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

// Text keeps null apart from empty.
func Text(bytes []byte) *string {
	if bytes == nil {
		return nil
	}
	text := string(bytes)
	return &text
}

// IsDisconnection tells whether a broker has gone, which a member outlives.
func IsDisconnection(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF)
}

var output sync.Mutex

// Emit prints one line.
func Emit(name string, value any) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{name: value}); err != nil {
		log.Fatal(err)
	}
}

// Announce prints that partitions were assigned or revoked.
func Announce(event string, topics map[string][]int32) {
	pairs := [][]any{}
	for topic, partitions := range topics {
		for _, partition := range partitions {
			pairs = append(pairs, []any{topic, partition})
		}
	}
	Emit(event, pairs)
}

type driver struct {
	Library
	// Producers outlive a command, and so keep their ids and sequences.
	producers     map[string]Producer
	inTransaction map[Producer]bool
	leave         func()
}

// Serve answers commands until stdin ends.
func Serve(library Library) {
	d := driver{Library: library, producers: map[string]Producer{}, inTransaction: map[Producer]bool{}}
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var c Command
		if err := input.Decode(&c); err != nil {
			log.Fatal(err)
		}
		if result, err := d.run(c); err != nil {
			Emit("error", err.Error())
		} else {
			Emit("result", result)
		}
	}
}

func (d *driver) run(c Command) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch c.Command {
	case "produce", "transact":
		producer, err := d.producer(ctx, c)
		if err != nil {
			return nil, err
		}
		if c.Command == "transact" {
			return d.transact(ctx, producer, c)
		}
		return producer.Send(ctx, c)
	case "close_producers":
		for _, producer := range d.producers {
			producer.Close()
		}
		clear(d.producers)
		clear(d.inTransaction)
		return nil, nil
	case "consume":
		return d.Consume(ctx, c)
	case "join":
		d.join(c)
		return nil, nil
	case "leave":
		d.leave()
		return "left", nil
	default:
		return d.Administer(ctx, c)
	}
}

func (d *driver) producer(ctx context.Context, c Command) (Producer, error) {
	key := fmt.Sprintln(c.Properties, c.Codec, c.Idempotent, c.TransactionalID, c.TimeoutMs, c.Instance)
	if producer, found := d.producers[key]; found {
		return producer, nil
	}
	producer, err := d.NewProducer(ctx, c)
	if err == nil {
		d.producers[key] = producer
	}
	return producer, err
}

func (d *driver) transact(ctx context.Context, producer Producer, c Command) ([]int64, error) {
	if !d.inTransaction[producer] {
		if err := producer.Begin(); err != nil {
			return nil, err
		}
		d.inTransaction[producer] = true
	}
	offsets, err := producer.Send(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, next := range c.Offsets {
		if err := producer.SendOffset(ctx, c, next); err != nil {
			return nil, err
		}
	}
	if c.End == "open" {
		return offsets, nil
	}
	if err := producer.End(ctx, c.End == "commit"); err != nil {
		return nil, err
	}
	delete(d.inTransaction, producer)
	return offsets, nil
}

func (d *driver) join(c Command) {
	ctx, cancel := context.WithCancel(context.Background())
	gone := make(chan struct{})
	d.leave = func() { cancel(); <-gone }
	go func() {
		defer close(gone)
		if err := d.ReadAsMember(ctx, c); ctx.Err() == nil {
			Emit("error", fmt.Sprint(err))
		}
	}()
}
