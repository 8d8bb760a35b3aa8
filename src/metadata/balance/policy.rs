//! The settings of balancing and healing, as the cluster has them now.

use std::str::FromStr;
use std::time::Duration;

use crate::config::balancing::{DELAY, ENABLE, HEAL_AFTER, MAX_DOWN_PERCENT, THROTTLE};
use crate::config::broker_setting;
use crate::ids::NodeId;
use crate::metadata::{Feature, Image, PartitionState, Planned, Topic};

/// From this level of [`Feature::Skidway`] on, the metadata may hold cordons, pins and planned moves.
const PLANS_MOVES: i16 = 2;

pub struct Policy {
    pub balances: bool,
    pub delay: Duration,
    pub throttle: u64,
    /// `None` is never.
    pub heal_after: Option<Duration>,
    pub max_down_percent: usize,
}

impl Policy {
    pub fn of(image: &Image) -> Self {
        let heal_after_ms = u64::try_from(setting::<i64>(image, HEAL_AFTER));
        Self {
            balances: setting(image, ENABLE),
            delay: Duration::from_millis(setting(image, DELAY)),
            throttle: setting(image, THROTTLE),
            heal_after: heal_after_ms.ok().map(Duration::from_millis),
            max_down_percent: setting(image, MAX_DOWN_PERCENT),
        }
    }
}

fn setting<T: FromStr + Default>(image: &Image, name: &str) -> T {
    let given = image.broker_settings.get(name).map(String::as_str);
    let text = given.or_else(|| broker_setting(name)?.default);
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

impl Image {
    pub fn plans_moves(&self) -> bool {
        self.config.is_clustered() && self.level(Feature::Skidway) >= PLANS_MOVES
    }

    /// The bytes a second at which a node fills the replicas of this move.
    pub fn throttle_of(&self, planned: Planned) -> u64 {
        planned.throttle.unwrap_or_else(|| setting(self, THROTTLE))
    }
}

impl Topic {
    /// The planned move that is filling `node`'s replica, unless producers are waiting for that.
    pub fn throttled_move(&self, state: &PartitionState, node: NodeId) -> Option<Planned> {
        let is_filling = || state.adding.contains(&node) && !state.isr.contains(&node);
        (state.planned).filter(|_| is_filling() && state.isr.len() >= self.min_isr(state))
    }
}
