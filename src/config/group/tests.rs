use super::*;
use crate::config::settings;

#[test]
fn a_groups_own_value_wins_and_follows_the_bounds() {
    let own = settings(&[("share.record.lock.duration.ms", "20000")]);
    let lock = |own: &Settings, broker| {
        let config = GroupConfig::resolve(own, &settings(broker));
        config.delivery.lock_duration.as_secs()
    };
    let none = &Settings::new();
    let default = ("group.share.record.lock.duration.ms", "2000");
    let min = [("group.share.min.record.lock.duration.ms", "25000")];
    let max = [("group.share.max.record.lock.duration.ms", "16000")];
    let default = [default];
    assert_eq!([lock(none, &[]), lock(none, &default)], [30, 2]);
    assert_eq!(lock(&own, &default), 20);
    assert_eq!([lock(&own, &min), lock(&own, &max)], [25, 16]);
}

#[test]
fn durations_are_read_as_java_reads_them() {
    let seconds = |text: &str| match format!("by_duration:{text}").parse() {
        Ok(AutoOffsetReset::ByDuration(duration)) => Some(duration.as_secs_f64()),
        _ => None,
    };
    assert_eq!(seconds("P1DT2H3M4.5S"), Some(93_784.5));
    assert_eq!(
        [seconds("pt0s"), seconds("PT90M")],
        [Some(0.0), Some(5400.0)]
    );
    for bad in ["", "P", "1h", "-PT1S", "P1W", "P1M", "P1Y", "PT1S "] {
        assert_eq!(seconds(bad), None, "{bad}");
    }
    assert!("none".parse::<AutoOffsetReset>().is_err());
}

#[test]
fn a_brokers_contradictions_are_named() {
    for (name, value, cause) in [
        ("group.share.min.session.timeout.ms", "60001", "is above"),
        ("group.streams.session.timeout.ms", "5000", "must be below"),
        (
            "group.streams.rack.aware.assignment.tags",
            "a,a",
            "only once",
        ),
    ] {
        let refusal = GroupConfig::check_defaults(&settings(&[(name, value)])).unwrap_err();
        assert!(
            refusal.0.contains(name) && refusal.0.contains(cause),
            "{refusal}"
        );
    }
}
