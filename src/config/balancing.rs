//! The settings by which a cluster moves replicas unasked. Each has one value in the cluster, and
//! can change while it runs.

use super::broker::row;
use super::setting::{Kind, Setting, int, long};

pub const ENABLE: &str = "skidway.balance.enable";
pub const DELAY: &str = "skidway.balance.delay.ms";
pub const THROTTLE: &str = "skidway.balance.throttle.bytes";
pub const HEAL_AFTER: &str = "skidway.heal.after.ms";
pub const MAX_DOWN_PERCENT: &str = "skidway.heal.max.down.percent";

#[rustfmt::skip]
pub(super) const ROWS: &[Setting] = &[
    row(ENABLE, Kind::Boolean, &["true"],
        "Whether the cluster evens itself out, and finishes emptying nodes, unasked. It can change while running."),
    row(DELAY, int(100), &["60000"],
        "How long the cluster must be uneven, with no node coming or going, before replicas move. It can change while running."),
    row(THROTTLE, Kind::Size(1024), &["33554432"],
        "The bytes a second at which each node copies the backlog of replicas that are moved to it. It can change while running."),
    row(HEAL_AFTER, long(-1), &["900000"],
        "A node that is down this long has its replicas made again on others; -1 for never. It can change while running."),
    row(MAX_DOWN_PERCENT, Kind::Int(0, 100), &["34"],
        "No replicas are made again while a greater share of the nodes is down. It can change while running."),
];
