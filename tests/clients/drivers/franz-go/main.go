// The franz-go driver. docs/testing.md describes the commands.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type command struct {
	Command         string
	Properties      map[string]string
	Topic           string
	Partition       int32
	Partitions      int32
	Offset          int64
	Timestamp       int64
	Count           int
	Codec           string
	Idempotent      bool
	Records         []record
	Configs         map[string]*string
	Group           string
	Assignor        string
	Replicas        int16
	Isolation       string
	Protocol        string
	Pattern         string
	InstanceID      string `json:"instance_id"`
	SessionMs       int    `json:"session_ms"`
	TransactionalID string `json:"transactional_id"`
	TimeoutMs       int    `json:"timeout_ms"`
	Instance        int
	Offsets         []position
	End             string
}

type position struct {
	Topic     string
	Partition int32
	Offset    int64
}

type object = map[string]any

var output sync.Mutex

func emit(line object) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
		log.Fatal(err)
	}
}

func connect(properties map[string]string, options ...kgo.Opt) (*kgo.Client, error) {
	// Short waits, so that the client is back soon after a broker restarts.
	options = append(options,
		kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
	)
	for name, value := range properties {
		switch name {
		case "bootstrap.servers":
			options = append(options, kgo.SeedBrokers(value))
		case "security.protocol":
			security, err := secure(properties)
			if err != nil {
				return nil, err
			}
			options = append(options, security...)
		case "ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "sasl.mechanism", "sasl.username", "sasl.password":
		default:
			return nil, fmt.Errorf("the driver has no property %s", name)
		}
	}
	return kgo.NewClient(options...)
}

func run(c command) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch c.Command {
	case "produce":
		return produce(ctx, c)
	case "consume":
		return consume(ctx, c)
	case "transact":
		return transact(ctx, c)
	case "close_producers":
		for _, client := range producers {
			client.Close()
		}
		clear(producers)
		return nil, nil
	case "join":
		return nil, join(c)
	case "leave":
		leave()
		return "left", nil
	default:
		return administer(ctx, c)
	}
}

func main() {
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var c command
		if err := input.Decode(&c); err != nil {
			log.Fatal(err)
		}
		if result, err := run(c); err != nil {
			emit(object{"error": err.Error()})
		} else {
			emit(object{"result": result})
		}
	}
}
