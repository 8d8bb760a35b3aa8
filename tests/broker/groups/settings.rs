//! The settings of single groups.

use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;

use super::*;
use crate::monitoring::{admin_of, metric};

const GROUP_RESOURCE: i8 = 32;

#[test]
fn a_running_group_follows_its_setting_and_keeps_it_through_a_kill() {
    let mut broker = start_with(&[]);
    let mut group = Group::new(&broker);
    let join = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(&group.id))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(Vec::new()))
        .with_topic_partitions(Some(Vec::new()));
    assert_eq!(group.client.call(1, &join).heartbeat_interval_ms, 5000);

    let setting = AlterableConfig::default()
        .with_name(text("consumer.heartbeat.interval.ms"))
        .with_value(Some(text("7000")));
    let resource = AlterConfigsResource::default()
        .with_resource_type(GROUP_RESOURCE)
        .with_resource_name(text(&group.id))
        .with_configs(vec![setting]);
    let request = AlterConfigsRequest::default().with_resources(vec![resource]);
    assert_eq!(group.client.call(2, &request).responses[0].error_code, 0);
    assert_eq!(group.client.call(1, &join).heartbeat_interval_ms, 7000);

    broker.kill_and_restart();
    group.reconnect(&broker);
    assert_eq!(group.client.call(1, &join).heartbeat_interval_ms, 7000);
    for name in ["skidway_groups{", "skidway_group_members{"] {
        assert_eq!(metric(admin_of(&broker), name, &["consumer"]), 1.0);
    }

    let resources = (0..=2000).map(|id| {
        DescribeConfigsResource::default()
            .with_resource_type(GROUP_RESOURCE)
            .with_resource_name(text(&id.to_string()))
            .with_configuration_keys(Some(vec![text("share.isolation.level")]))
    });
    let request = DescribeConfigsRequest::default().with_resources(resources.collect());
    let results = group.client.call(4, &request).results;
    assert_eq!(results[1999].configs.len(), 1);
    assert_eq!(
        results[2000].error_code,
        ResponseError::PolicyViolation.code()
    );
}
