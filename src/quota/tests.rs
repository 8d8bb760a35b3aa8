use std::sync::Arc;
use std::time::{Duration, Instant};

use super::usage::BUCKETS_MAX;
use super::{Bucket, Entity, Kind, Quotas, Rate, Usage};
use crate::config::BrokerConfig;
use crate::protocol::messages::QuotaEntity;

const SECOND: Duration = Duration::from_secs(1);
const PRODUCE: Kind = Kind::ProducerByteRate;

/// As in `user=ann client-id`, where a part without a name is the default.
fn parse(text: &str) -> Result<Entity, String> {
    let part = |text: &str| QuotaEntity {
        entity_type: text.split('=').next().unwrap().into(),
        entity_name: text.split_once('=').map(|(_, name)| name.into()),
    };
    Entity::new(&Vec::from_iter(text.split_whitespace().map(part)))
}

#[derive(Default)]
struct Node {
    quotas: Quotas,
    usage: Usage,
    config: BrokerConfig,
}

impl Node {
    fn with(entity: &str, kind: Kind, rate: f64) -> Self {
        let mut node = Self::default();
        node.set(entity, kind, rate);
        node
    }

    fn set(&mut self, entity: &str, kind: Kind, rate: f64) {
        let rates = Rate::new(rate).map(|rate| (kind, rate));
        (self.quotas).replace(&parse(entity).unwrap(), &rates.into_iter().collect());
    }

    fn bucket(&self, user: &str, client_id: &str, now: Instant) -> Arc<Bucket> {
        let rule = &self.quotas.of_client(user, client_id)[0];
        self.usage.bucket(rule, &self.config, now).0
    }
}

#[test]
fn the_most_specific_quota_of_each_kind_holds() {
    let order = [
        "user=ann client-id=app",
        "user=ann client-id",
        "user=ann",
        "user client-id=app",
        "user client-id",
        "user",
        "client-id=app",
        "client-id",
    ];
    let mut node = Node::with("user=bob", PRODUCE, 99.0);
    for (entity, rate) in order.iter().zip(1..) {
        node.set(entity, PRODUCE, rate.into());
    }
    for (entity, rate) in order.iter().zip(1..) {
        let rules = node.quotas.of_client("ann", "app");
        let rates = Vec::from_iter(rules.iter().map(|rule| rule.rate.get()));
        assert_eq!(rates, [f64::from(rate)]);
        node.set(entity, PRODUCE, 0.0);
    }
    assert_eq!(node.quotas.of_client("ann", "app"), []);
    node.set("client-id", Kind::ConsumerByteRate, 7.0);
    assert_eq!(node.quotas.of_client("bob", "app").len(), 2);
}

#[test]
fn an_allowance_is_shared_by_those_who_have_its_entitys_parts_in_common() {
    let now = Instant::now();
    for (entity, with_same_user, with_same_id) in [
        ("user=ann", true, None),
        ("user", true, Some(false)),
        ("client-id", false, Some(true)),
        ("user client-id", false, Some(false)),
    ] {
        let node = Node::with(entity, PRODUCE, 1.0);
        let own = node.bucket("ann", "app", now);
        let shares = |user, id| Arc::ptr_eq(&own, &node.bucket(user, id, now));
        assert_eq!(shares("ann", "other"), with_same_user, "{entity}");
        assert!(with_same_id.is_none_or(|it| it == shares("bob", "app")));
    }
}

#[test]
fn an_address_has_its_own_quota_or_the_default_and_limits_no_request() {
    let mut node = Node::with("ip=::ffff:10.0.0.1", Kind::ConnectionCreationRate, 5.0);
    let rate =
        |node: &Node, ip: &str| Some(node.quotas.of_address(ip.parse().unwrap())?.rate.get());
    assert_eq!(rate(&node, "10.0.0.2"), None);
    node.set("ip", Kind::ConnectionCreationRate, 2.0);
    assert_eq!(rate(&node, "10.0.0.1"), Some(5.0));
    assert_eq!(rate(&node, "10.0.0.2"), Some(2.0));
    assert!(!node.quotas.limits_clients());
}

#[test]
fn what_cannot_be_a_quota_is_refused() {
    for entity in ["", "topic=t", "user=", "ip=host", "ip user"] {
        assert!(parse(entity).is_err(), "{entity}");
    }
    for (entity, key, value) in [
        ("user", "rate", 1.0),
        ("user", "connection_creation_rate", 1.0),
        ("ip", "producer_byte_rate", 1.0),
        ("ip", "connection_creation_rate", 3e9),
        ("user", "producer_byte_rate", 1.5),
        ("user", "request_percentage", 0.0),
        ("user", "request_percentage", f64::NAN),
        ("user", "request_percentage", f64::INFINITY),
    ] {
        assert!(parse(entity).unwrap().check(key, value).is_err(), "{key}");
    }
}

#[test]
fn the_wait_is_kafkas() {
    let now = Instant::now();
    let bucket = Node::with("user", PRODUCE, 1000.0).bucket("ann", "", now);
    assert_eq!(bucket.charge(10_000.0, now), Duration::ZERO);
    // (1,500 a second - 1,000) / 1,000 of a window of ten seconds.
    assert_eq!(bucket.charge(5000.0, now), 5 * SECOND);
    assert_eq!(bucket.wait(now + 2 * SECOND), 3 * SECOND);
    assert_eq!(bucket.charge(11_000.0, now + 3600 * SECOND), SECOND);

    let time = Node::with("user", Kind::RequestPercentage, 1.0).bucket("ann", "", now);
    assert_eq!(time.charge(0.1, now), Duration::ZERO);
    assert_eq!(time.charge(60.0, now), SECOND);

    let tiny = Node::with("user", Kind::ControllerMutationRate, 5e-324).bucket("ann", "", now);
    assert_eq!(tiny.charge(1e9, now).as_millis(), i32::MAX as u128);
}

#[test]
fn what_is_turned_away_is_not_charged() {
    let now = Instant::now();
    let bucket = Bucket::new(2.0, SECOND, Duration::MAX, now);
    let waits = [(); 6].map(|()| bucket.try_charge(1.0, SECOND, now).map(|it| it.as_millis()));
    assert_eq!(waits, [Some(0), Some(0), Some(500), Some(1000), None, None]);
    assert_eq!(bucket.wait(now), SECOND);
}

/// Each connection offers its part of ten times the quota, and is held for its wait, which ends at
/// an idle core's next tick.
#[test]
fn a_client_at_ten_times_its_quota_stays_within_a_tenth_of_it() {
    const QUOTA: f64 = 1e6;
    const TICK: Duration = Duration::from_millis(20);
    for (connections, size) in [(1, 1e3), (1, 1e5), (4, 16e3), (50, 1e4)] {
        let (start, node) = (Instant::now(), Node::with("user", PRODUCE, QUOTA));
        let pace = SECOND.mul_f64(size * connections as f64 / (10.0 * QUOTA));
        let (mut next, mut sent) = (vec![start; connections], vec![0.0; connections]);
        let (bucket, mut by_period) = (node.bucket("ann", "", start), [0.0; 12]);
        loop {
            let (index, &now) = next.iter().enumerate().min_by_key(|it| it.1).unwrap();
            let Some(period) = by_period.get_mut((now - start).as_secs() as usize / 10) else {
                break;
            };
            (*period, sent[index]) = (*period + size, sent[index] + size);
            next[index] += match bucket.charge(size, now) {
                Duration::ZERO => pace,
                wait => TICK * wait.as_nanos().div_ceil(TICK.as_nanos()) as u32,
            };
        }
        let is_near = |amount: f64, fair: f64| (amount / fair - 1.0).abs() <= 0.1;
        let total: f64 = sent.iter().sum();
        // The first period has the burst too.
        assert!(is_near(by_period[0], 20.0 * QUOTA), "{by_period:?}");
        assert!(by_period[1..].iter().all(|&it| is_near(it, 10.0 * QUOTA)));
        assert!(is_near(total, 120.0 * QUOTA), "{total}");
        let share = total / connections as f64;
        assert!(sent.iter().all(|&it| is_near(it, share)), "{sent:?}");
    }
}

#[test]
fn so_does_one_that_connects_anew_for_each_request() {
    let (start, patience) = (Instant::now(), 10 * SECOND);
    let bucket = Bucket::new(1000.0, 10 * SECOND, Duration::MAX, start);
    // A debt of its other connections keeps no new one out.
    bucket.charge(1e9, start);
    let served = (0..20_000).filter_map(|tick| {
        let sent = SECOND / 100 * tick;
        let wait = bucket.take_turn(100.0, patience, start + sent)?;
        assert!(wait <= patience);
        Some(sent + wait)
    });
    let measured = served.filter(|at| (50 * SECOND..150 * SECOND).contains(at));
    let bytes = 100 * measured.count();
    assert!((99_000..=101_000).contains(&bytes), "{bytes}");
    // However large a request is, it gets its turn.
    let later = start + 300 * SECOND;
    assert_eq!(bucket.take_turn(1e9, patience, later), Some(Duration::ZERO));
    assert_eq!(bucket.take_turn(1.0, patience, later), None);
}

#[test]
fn no_charge_from_any_core_is_lost() {
    let now = Instant::now();
    let bucket = Bucket::new(1000.0, Duration::ZERO, Duration::MAX, now);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5000).map(|_| bucket.charge(1.0, now)).max());
        }
    });
    assert_eq!(bucket.wait(now), 20 * SECOND);
}

#[test]
fn a_new_rate_forgets_the_debt() {
    let (now, mut node) = (Instant::now(), Node::with("user", PRODUCE, 1.0));
    node.bucket("ann", "", now).charge(1e6, now);
    assert!(node.bucket("ann", "", now).wait(now) > SECOND);
    node.set("user", PRODUCE, 2.0);
    assert_eq!(node.bucket("ann", "", now).wait(now), Duration::ZERO);
}

#[test]
fn any_number_of_client_ids_takes_bounded_memory_and_none_escapes() {
    let (now, mut node) = (Instant::now(), Node::with("client-id", PRODUCE, 1000.0));
    node.set("client-id=named", PRODUCE, 1000.0);
    node.bucket("", "debtor", now).charge(1e6, now);
    let held = node.bucket("", "connected", now);
    let charge = |id: usize| node.bucket("", &id.to_string(), now).charge(1000.0, now);
    let longest = (2..BUCKETS_MAX + 30).map(charge).max();
    assert_eq!(node.usage.len(), BUCKETS_MAX + 1);
    assert_eq!(longest, Some(20 * SECOND));
    assert_eq!(node.bucket("", "named", now).wait(now), Duration::ZERO);

    let later = now + 60 * SECOND;
    node.bucket("", "late", later);
    assert_eq!(node.usage.len(), 3);
    assert!(node.bucket("", "debtor", later).wait(later) > SECOND);
    assert!(Arc::ptr_eq(&held, &node.bucket("", "connected", later)));
}
