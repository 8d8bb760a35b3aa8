package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"skidway/tests/clients/protocol"
)

func administer(_ context.Context, c protocol.Command) (any, error) {
	seeds, config, err := configure(c)
	if err != nil {
		return nil, err
	}
	client, err := sarama.NewClient(seeds, config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return nil, err
	}
	switch c.Command {
	case "create_topic":
		wanted := sarama.TopicDetail{NumPartitions: c.Partitions, ReplicationFactor: cmp.Or(c.Replicas, 1), ConfigEntries: c.Configs}
		return nil, admin.CreateTopic(c.Topic, &wanted, false)
	case "delete_topic":
		return nil, admin.DeleteTopic(c.Topic)
	case "list_topics":
		topics, err := admin.ListTopics()
		counts := map[string]int32{}
		for name, topic := range topics {
			counts[name] = topic.NumPartitions
		}
		return counts, err
	case "grow_topic":
		return nil, admin.CreatePartitions(c.Topic, c.Partitions, nil, false)
	case "set_configs":
		if !config.Version.IsAtLeast(sarama.V2_3_0_0) {
			return nil, admin.AlterConfig(sarama.TopicResource, c.Topic, c.Configs, false)
		}
		changes := map[string]sarama.IncrementalAlterConfigsEntry{}
		for name, value := range c.Configs {
			changes[name] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: value}
		}
		return nil, admin.IncrementalAlterConfig(sarama.TopicResource, c.Topic, changes, false)
	case "get_configs":
		entries, err := admin.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: c.Topic})
		values := map[string]string{}
		for _, entry := range entries {
			values[entry.Name] = entry.Value
		}
		return values, err
	case "find_time":
		return client.GetOffset(c.Topic, c.Partition, c.Timestamp)
	case "delete_records":
		if err := admin.DeleteRecords(c.Topic, map[int32]int64{c.Partition: c.Offset}); err != nil {
			return nil, err
		}
		return client.GetOffset(c.Topic, c.Partition, sarama.OffsetOldest)
	case "committed":
		answer, err := admin.ListConsumerGroupOffsets(c.Group, map[string][]int32{c.Topic: {c.Partition}})
		if err != nil {
			return nil, err
		}
		found := answer.GetBlock(c.Topic, c.Partition)
		if found.Err != sarama.ErrNoError {
			return nil, found.Err
		}
		return found.Offset, nil
	default:
		return nil, fmt.Errorf("the driver has no command %s", c.Command)
	}
}
