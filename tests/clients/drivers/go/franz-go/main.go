// The franz-go driver. docs/testing.md describes the commands.
package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skidway/tests/clients/protocol"
)

func connect(properties map[string]string, options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options,
		kgo.MetadataMinAge(protocol.Backoff),
		kgo.RetryBackoffFn(func(int) time.Duration { return protocol.Backoff }),
	)
	for name, value := range properties {
		switch name {
		case "bootstrap.servers":
			options = append(options, kgo.SeedBrokers(strings.Split(value, ",")...))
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

func main() {
	protocol.Serve(protocol.Library{NewProducer: newProducer, Consume: consume, ReadAsMember: readAsMember, Administer: administer})
}
