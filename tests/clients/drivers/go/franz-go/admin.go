package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"skidway/tests/clients/protocol"
)

func administer(ctx context.Context, c protocol.Command) (any, error) {
	client, err := connect(c.Properties)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	switch c.Command {
	case "create_topic":
		_, err := admin.CreateTopic(ctx, c.Partitions, cmp.Or(c.Replicas, 1), c.Configs, c.Topic)
		return nil, err
	case "delete_topic":
		_, err := admin.DeleteTopic(ctx, c.Topic)
		return nil, err
	case "list_topics":
		topics, err := admin.ListTopics(ctx)
		counts := map[string]int{}
		for name, topic := range topics {
			counts[name] = len(topic.Partitions)
		}
		return counts, err
	case "grow_topic":
		answers, err := admin.UpdatePartitions(ctx, int(c.Partitions), c.Topic)
		return nil, cmp.Or(err, answers.Error())
	case "set_configs":
		var changes []kadm.AlterConfig
		for name, value := range c.Configs {
			changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: value})
		}
		answers, err := admin.AlterTopicConfigs(ctx, changes, c.Topic)
		if err != nil {
			return nil, err
		}
		return nil, answers[0].Err
	case "get_configs":
		answers, err := admin.DescribeTopicConfigs(ctx, c.Topic)
		if err != nil {
			return nil, err
		}
		values := map[string]*string{}
		for _, config := range answers[0].Configs {
			values[config.Key] = config.Value
		}
		return values, answers[0].Err
	case "find_time":
		answers, err := admin.ListOffsetsAfterMilli(ctx, c.Timestamp, c.Topic)
		return answers[c.Topic][c.Partition].Offset, cmp.Or(err, answers.Error())
	case "delete_records":
		var below kadm.Offsets
		below.AddOffset(c.Topic, c.Partition, c.Offset, -1)
		answers, err := admin.DeleteRecords(ctx, below)
		return answers[c.Topic][c.Partition].LowWatermark, cmp.Or(err, answers.Error())
	case "committed":
		offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), c.Group)
		if found, ok := offsets.Lookup(c.Topic, c.Partition); ok {
			return found.At, found.Err
		}
		return -1, err
	default:
		return nil, fmt.Errorf("the driver has no command %s", c.Command)
	}
}
