//! Values that pass their own checks, but with which no broker could do its job on any machine.

use super::{BrokerConfig, ConfigError, Settings, TopicConfig};
use crate::batch::HEADER_SIZE;

/// A batch of one empty record.
const SMALLEST_BATCH_BYTES: usize = HEADER_SIZE + 7;
/// A Produce request with that batch, for a topic with a name of one letter.
const SMALLEST_PRODUCE_BYTES: usize = SMALLEST_BATCH_BYTES + 24;

impl BrokerConfig {
    pub fn check_workable(&self) -> Result<(), ConfigError> {
        let topic = TopicConfig::resolve(&Settings::new(), &self.given);
        let (wait_ms, lag_ms) = (self.replica_fetch_wait_max_ms, self.replica_lag_time_max_ms);
        let faults = [
            (
                "message.max.bytes",
                (topic.max_message_bytes as usize) < SMALLEST_BATCH_BYTES,
                "No batch is that small",
            ),
            (
                "socket.request.max.bytes",
                self.socket_request_max_bytes < SMALLEST_PRODUCE_BYTES,
                "No request with a record is that small",
            ),
            (
                "skidway.max.request.items",
                self.max_request_items < 2,
                "A request for one partition has two items",
            ),
            (
                "connections.max.idle.ms",
                self.connections_max_idle_ms == 0,
                "Every connection would be closed at once; -1 means never",
            ),
            (
                "max.connections.per.ip",
                self.max_connections_per_ip == 0 && self.connection_overrides()?.is_empty(),
                "No client could connect, unless max.connections.per.ip.overrides names it",
            ),
            (
                "default.replication.factor",
                self.default_replication_factor > 1 && !self.is_clustered(),
                "This node runs alone, so no topic can have more than one replica",
            ),
            (
                "num.partitions",
                self.num_partitions as usize > self.max_partitions,
                "One topic would have more than skidway.max.partitions",
            ),
            (
                "replica.fetch.wait.max.ms",
                wait_ms > lag_ms,
                "It is above replica.lag.time.max.ms, so idle followers would fall out of sync",
            ),
        ];
        for (name, is_faulty, reason) in faults {
            if let Some(value) = self.given.get(name).filter(|_| is_faulty) {
                return Err(ConfigError::invalid(name, value, reason));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::config::tests::broker;

    #[test]
    fn each_is_refused_by_name_and_its_nearest_working_value_is_not() {
        let alone = "node.id=1\ncontroller.quorum.voters=1@localhost:9093";
        for (name, bad, good, others) in [
            ("message.max.bytes", 67, 68, ""),
            ("socket.request.max.bytes", 91, 92, ""),
            ("skidway.max.request.items", 1, 2, ""),
            ("connections.max.idle.ms", 0, -1, ""),
            ("max.connections.per.ip", 0, 1, ""),
            ("default.replication.factor", 2, 1, alone),
            ("num.partitions", 11, 10, "skidway.max.partitions=10"),
            ("replica.fetch.wait.max.ms", 10_001, 10_000, ""),
        ] {
            let check = |value| broker(&format!("{name}={value}\n{others}")).check_workable();
            let refusal = check(bad).unwrap_err().0;
            assert!(
                refusal.contains(&format!("{bad} for configuration {name}:")),
                "{refusal}"
            );
            assert_eq!(check(good), Ok(()));
        }
    }
}
