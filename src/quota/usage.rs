//! A node's allowances. A connection looks its own up once, and then needs no lock.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA256};

use super::table::Rule;
use super::{Bucket, Entity, Kind};
use crate::config::BrokerConfig;
use crate::host::hash::HashMap;
use crate::host::side::lock;

/// Clients choose their ids, so a default could make any number. These take about 3 MiB.
pub(super) const BUCKETS_MAX: usize = 20_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A digest, since a name may have 32 KiB.
type Key = [u8; 32];

#[derive(Default)]
pub struct Usage(Mutex<Buckets>);

#[derive(Default)]
struct Buckets {
    by_key: HashMap<Key, Arc<Bucket>>,
    swept: Option<Instant>,
}

impl Usage {
    /// Also says whether it is the account's own. While there is no room for that, the newcomers
    /// under one default share an allowance, so that none escapes its quota.
    pub fn bucket(&self, rule: &Rule, config: &BrokerConfig, now: Instant) -> (Arc<Bucket>, bool) {
        let own = key(rule, &rule.account);
        let buckets = &mut *lock(&self.0);
        let has_room = buckets.by_key.contains_key(&own) || buckets.make_room(now);
        let key = if has_room {
            own
        } else {
            key(rule, &rule.entity)
        };
        let bucket = buckets.by_key.entry(key);
        let bucket = bucket.or_insert_with(|| Arc::new(new_bucket(rule, config, now)));
        (bucket.clone(), key == own)
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        lock(&self.0).by_key.len()
    }
}

impl Buckets {
    fn make_room(&mut self, now: Instant) -> bool {
        let is_due = (self.swept).is_none_or(|swept| now >= swept + SWEEP_INTERVAL);
        if self.by_key.len() >= BUCKETS_MAX && is_due {
            self.swept = Some(now);
            (self.by_key).retain(|_, bucket| Arc::strong_count(bucket) > 1 || !bucket.is_full(now));
        }
        self.by_key.len() < BUCKETS_MAX
    }
}

/// The rate is a part of it, so that a debt does not outlast the quota that it was run up under.
fn key(rule: &Rule, entity: &Entity) -> Key {
    let mut digest = Context::new(&SHA256);
    digest.update(&[rule.kind as u8]);
    digest.update(&rule.rate.to_bits().to_be_bytes());
    for (&entity_type, name) in entity.parts() {
        let length = name.as_ref().map_or(usize::MAX, String::len);
        digest.update(&[entity_type as u8]);
        digest.update(&length.to_be_bytes());
        digest.update(name.as_deref().unwrap_or_default().as_bytes());
    }
    (digest.finish().as_ref().try_into()).expect("SHA-256 has 32 bytes")
}

fn new_bucket(rule: &Rule, config: &BrokerConfig, now: Instant) -> Bucket {
    let (rate, window) = (
        rule.rate.get(),
        Duration::from_secs(config.quota_window_seconds),
    );
    // Kafka divides by all its windows but the one that has just begun.
    let burst = window.saturating_mul((config.quota_windows - 1).max(1));
    match rule.kind {
        // In seconds of a core.
        Kind::RequestPercentage => Bucket::new(rate / 100.0, burst, window, now),
        Kind::ControllerMutationRate => {
            let window = Duration::from_secs(config.controller_quota_window_seconds);
            let burst = window.saturating_mul(config.controller_quota_windows);
            Bucket::new(rate, burst, Duration::MAX, now)
        }
        _ => Bucket::new(rate, burst, Duration::MAX, now),
    }
}
