// The sarama driver. docs/testing.md describes the commands.
package main

import (
	"fmt"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"skidway/tests/clients/protocol"
)

// Sarama counts its retries, so short waits need many.
const retries = 1500

func configure(c protocol.Command) ([]string, *sarama.Config, error) {
	config := sarama.NewConfig()
	config.Metadata.Retry.Backoff, config.Metadata.Retry.Max = protocol.Backoff, 25
	config.Admin.Retry.Backoff, config.Admin.Retry.Max = protocol.Backoff, retries
	config.Producer.Retry.Backoff, config.Producer.Retry.Max = protocol.Backoff, retries
	config.Producer.Transaction.Retry.Backoff, config.Producer.Transaction.Retry.Max = protocol.Backoff, retries
	config.Consumer.Group.Rebalance.Retry.Backoff, config.Consumer.Group.Rebalance.Retry.Max = protocol.Backoff, retries
	config.Consumer.Retry.Backoff = protocol.Backoff
	config.Consumer.MaxWaitTime = 5 * protocol.Backoff
	if c.Isolation == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	for name, value := range c.Properties {
		var err error
		switch name {
		case "release":
			// It then sends that release's versions without asking the broker.
			config.ApiVersionsRequest = false
			config.Version, err = sarama.ParseKafkaVersion(value)
		case "security.protocol":
			config.Net.TLS.Enable = true
			config.Net.TLS.Config, err = protocol.TLS(c.Properties)
		case "sasl.mechanism":
			sasl := &config.Net.SASL
			sasl.Enable, sasl.Mechanism = true, sarama.SASLMechanism(value)
			sasl.User, sasl.Password = c.Properties["sasl.username"], c.Properties["sasl.password"]
			sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &conversation{hash: hashes[value]} }
		case "bootstrap.servers", "ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "sasl.username", "sasl.password":
		default:
			err = fmt.Errorf("the driver has no property %s", name)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return c.Seeds(), config, nil
}

var hashes = map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}

type conversation struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (c *conversation) Begin(user, password, authorizationID string) error {
	client, err := c.hash.NewClient(user, password, authorizationID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func main() {
	protocol.Serve(protocol.Library{NewProducer: newProducer, Consume: consume, ReadAsMember: readAsMember, Administer: administer})
}
