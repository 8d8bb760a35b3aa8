//! The settings of single groups.

use super::*;

const GROUP: Resource = Resource::Group("g");

#[test]
fn a_value_is_refused_with_its_cause() {
    let mut change = empty(&[("group.share.min.session.timeout.ms", "1000")]);
    for (name, value, cause) in [
        (
            "consumer.session.timeout.ms",
            "44999",
            "group.consumer.min.session.timeout.ms",
        ),
        (
            "streams.num.standby.replicas",
            "3",
            "group.streams.max.standby.replicas",
        ),
        (
            "share.session.timeout.ms",
            "5000",
            "share.heartbeat.interval.ms must be below",
        ),
        ("share.auto.offset.reset", "none", "earliest, latest"),
        (
            "errors.deadletterqueue.topic.name",
            "failed",
            "must start with dlq.",
        ),
        (
            "errors.deadletterqueue.topic.name",
            "dlq.a/b",
            "Topic name is invalid",
        ),
        ("streams.num.warmup.replicas", "1", "no warm-up tasks"),
        ("retention.ms", "1", "Unknown group config"),
    ] {
        let refusal =
            (change.edit_settings(GROUP, &edit(name, Operation::Set, value))).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::INVALID_CONFIG);
        assert!(refusal.message.contains(cause), "{refusal:?}");
    }
    assert_eq!(change.into_records(), []);
    let older = &mut empty(&[("skidway.version.max", "1")]);
    let refused = set(older, GROUP, "share.auto.offset.reset", "earliest");
    assert_eq!(refused.unwrap_err().code, ErrorCode::INVALID_REQUEST);
}

#[test]
fn settings_outlast_a_snapshot_and_the_last_takes_its_group_along() {
    let (mut change, name) = (empty(&[]), "share.delivery.count.limit");
    set(&mut change, GROUP, name, "9").unwrap();
    let snapshot = change.image().snapshot();
    for (bounds, limit) in [
        (&[][..], 9),
        (&[("group.share.max.delivery.count.limit", "7")], 7),
    ] {
        let image = empty(bounds).image.restored(&snapshot);
        let limits = ["g", "other"].map(|it| image.group_config(it).delivery.count_limit);
        assert_eq!(limits, [limit, 5]);
    }
    (change.edit_settings(GROUP, &edit(name, Operation::Delete, ""))).unwrap();
    let groups = &change.image().groups;
    assert_eq!((groups.iter().count(), groups.bytes()), (0, 0));
}

#[test]
fn the_settings_of_all_groups_are_limited() {
    let (mut change, long) = (empty(&[]), "x".repeat(32_000));
    let mut tag = |group: usize, value| {
        let name = "streams.rack.aware.assignment.tags";
        set(
            &mut change,
            Resource::Group(&group.to_string()),
            name,
            value,
        )
    };
    let refusal = (0..600).find_map(|group| tag(group, &long).err());
    assert_eq!(refusal.unwrap().code, ErrorCode::POLICY_VIOLATION);
    assert_eq!(tag(0, "zone"), Ok(()));
}
