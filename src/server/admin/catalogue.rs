//! Every metric. The scrape takes its names from here, and `docs/metrics.md` its tables.
//!
//! No label names a client, nor unless it is asked for a partition, so the series stay few.

use prometheus_client::metrics::MetricType;

#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    pub kind: MetricType,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! catalogue {
    ($($title:literal { $(#[doc = $help:literal] $id:ident: $kind:ident = $name:literal $labels:expr;)* })*) => {
        $($(
            #[doc = $help]
            pub const $id: &Metric = &Metric {
                name: $name,
                kind: MetricType::$kind,
                labels: &$labels,
                help: $help.trim_ascii(),
            };
        )*)*
        #[cfg(test)]
        const SECTIONS: &[(&str, &[&Metric])] = &[$(($title, &[$($id),*])),*];
    };
}

catalogue! {
    "The process" {
        /// Always 1. `io` and `io_reason` say [which host runs, and why](hosts.md#which-one-runs).
        INFO: Gauge = "skidway_info" ["version", "cluster_id", "node_id", "io", "io_reason"];
        /// When the broker began to serve.
        START_TIME: Gauge = "process_start_time_seconds" [];
        /// The memory in use.
        RESIDENT_MEMORY: Gauge = "process_resident_memory_bytes" [];
        /// The time that the core's thread ran.
        CORE_CPU: Counter = "skidway_core_cpu_seconds_total" ["core"];
        /// How late the core was for its tick, where that was 5 ms or more.
        CORE_STALLS: Histogram = "skidway_core_stall_seconds" ["core"];
    }
    "Clients and requests" {
        /// The connections that are open.
        CONNECTIONS: Gauge = "skidway_connections" ["core"];
        /// The connections that were accepted.
        CONNECTIONS_OPENED: Counter = "skidway_connections_opened_total" ["core"];
        /// The bytes read from clients and followers.
        RECEIVED_BYTES: Counter = "skidway_received_bytes_total" ["core"];
        /// The bytes sent to clients and followers.
        SENT_BYTES: Counter = "skidway_sent_bytes_total" ["core"];
        /// The records taken from producers, retries included.
        PRODUCED_RECORDS: Counter = "skidway_produced_records_total" ["core"];
        /// The time from a request's first byte reaching the machine to its answer's last byte out, less long polls. A follower's Fetch is a FollowerFetch.
        REQUEST_TIME: Histogram = "skidway_request_seconds" ["request"];
        /// The time in each stage, of the requests that spent any there. The request is Produce, Fetch, FollowerFetch or other.
        STAGE_TIME: Histogram = "skidway_stage_seconds" ["core", "request", "stage"];
        /// Requests, by the first error code in their answer.
        REQUEST_ERRORS: Counter = "skidway_request_errors_total" ["request", "error"];
        /// How often a connection was held for exceeding a [quota](quotas.md), by the quota's name.
        THROTTLES: Counter = "skidway_throttles_total" ["quota"];
        /// The time for which connections were held, added up.
        THROTTLE_TIME: Counter = "skidway_throttle_seconds_total" ["quota"];
    }
    "The disk" {
        /// The reads of a partition that found records in memory.
        CACHE_HITS: Counter = "skidway_cache_hits_total" ["core"];
        /// The reads of a partition that went to its segments.
        CACHE_MISSES: Counter = "skidway_cache_misses_total" ["core"];
        /// The writes and syncs of the journal and of segments.
        DISK_OPERATIONS: Counter = "skidway_disk_operations_total" ["core"];
        /// The longest that a partition's records have waited without any being synced, from the first scrape that saw them wait.
        DISK_STALL: Gauge = "skidway_disk_stall_seconds" [];
        /// The size of the data directory's file system.
        DISK_SIZE: Gauge = "skidway_disk_size_bytes" [];
        /// What is free of that file system.
        DISK_AVAILABLE: Gauge = "skidway_disk_available_bytes" [];
        /// Producers are refused when no more than this is free.
        DISK_RESERVE: Gauge = "skidway_disk_reserve_bytes" [];
    }
    "Topics and partitions" {
        /// The topic's working replicas on this node.
        TOPIC_PARTITIONS: Gauge = "skidway_topic_partitions" ["topic"];
        /// The size of those replicas' segments.
        TOPIC_SIZE: Gauge = "skidway_topic_size_bytes" ["topic"];
        /// The records that producers have appended through this node since it started. Copies and recognised retries do not count.
        TOPIC_RECORDS: Counter = "skidway_topic_records_total" ["topic"];
        /// The partitions that a lone broker has yet to open after a clean stop. Their topics have no count and no size meanwhile.
        UNOPENED: Gauge = "skidway_unopened_partitions" [];
        /// The replicas on this node that are out of service.
        OFFLINE: Gauge = "skidway_offline_partitions" [];
        /// The replicas on this node that serve, but have records that cannot be read.
        DAMAGED: Gauge = "skidway_damaged_partitions" [];
        /// The partitions of the whole cluster that have no working leader.
        LEADERLESS: Gauge = "skidway_leaderless_partitions" [];
        /// The leaderless partitions that have no whole copy, and wait for an operator to accept the loss.
        LOST: Gauge = "skidway_lost_partitions" [];
    }
    "Scrubbing and mending" {
        /// The time in which every stored byte is to be [read and checked](repair.md#scrubbing), or 0 if the scrubber is off.
        SCRUB_PERIOD: Gauge = "skidway_scrub_period_seconds" [];
        /// No stored byte has gone unchecked for longer than this. Until the first pass ends, it counts from when the scrubber first ran.
        SCRUB_AGE: Gauge = "skidway_scrub_age_seconds" [];
        /// How much of the scrubber's pass is done, from 0 to 1.
        SCRUB_PROGRESS: Gauge = "skidway_scrub_progress_ratio" [];
        /// The bytes that the scrubber and `skidway verify` have read and checked.
        SCRUB_BYTES: Counter = "skidway_scrub_read_bytes_total" [];
        /// The segments that were found damaged.
        DAMAGE_FOUND: Counter = "skidway_damaged_segments_total" [];
        /// The segments that were mended from other replicas.
        DAMAGE_MENDED: Counter = "skidway_mended_segments_total" [];
        /// The replicas on this node whose committed records [differ from another's](repair.md#when-replicas-differ).
        DIFFERING: Gauge = "skidway_differing_partitions" [];
    }
    "Replication" {
        /// The partitions that this node leads with a replica out of sync. One that a move is still filling does not count.
        UNDER_REPLICATED: Gauge = "skidway_under_replicated_partitions" [];
        /// The partitions that this node leads with too few replicas in sync for acks=all.
        UNDER_MIN_ISR: Gauge = "skidway_under_min_isr_partitions" [];
        /// The followers that left the in-sync set of a partition that this node leads.
        ISR_SHRINKS: Counter = "skidway_isr_shrinks_total" [];
        /// The followers that joined such a set.
        ISR_EXPANSIONS: Counter = "skidway_isr_expansions_total" [];
        /// The most records that a follower lacks of a partition that this node leads. One that is out of sync and has not fetched from this leader lacks all.
        FOLLOWER_LAG: Gauge = "skidway_follower_lag_records" [];
        /// The bytes of records that this node has sent to consumers as a follower.
        FOLLOWER_SERVED_BYTES: Counter = "skidway_follower_served_bytes_total" [];
        /// How often this node has sent a partition's consumer to another replica: to a follower in its rack, or back to the leader.
        FETCH_REDIRECTS: Counter = "skidway_fetch_redirects_total" [];
    }
    "Groups" {
        /// The groups that this node coordinates. The types are classic, consumer, share and streams, and the states are Kafka's.
        GROUPS: Gauge = "skidway_groups" ["type", "state"];
        /// The members of those groups.
        GROUP_MEMBERS: Gauge = "skidway_group_members" ["type", "state"];
        /// The records that exist after the group's committed offsets.
        GROUP_LAG_RECORDS: Gauge = "skidway_group_lag_records" ["group", "topic"];
        /// The age of the oldest of those records, by the timestamp of the first in each partition, or 0 if there is none.
        GROUP_LAG_SECONDS: Gauge = "skidway_group_lag_seconds" ["group", "topic"];
        /// 0 if some lag of this node's groups is missing or was measured only in part, and otherwise 1.
        GROUP_LAG_COMPLETE: Gauge = "skidway_group_lag_complete" [];
    }
    "Share groups" {
        /// The share sessions on this node.
        SHARE_SESSIONS: Gauge = "skidway_share_sessions" [];
        /// The share partitions that this node has in memory as their leader.
        SHARE_PARTITIONS: Gauge = "skidway_share_partitions" [];
        /// Their records that members hold.
        SHARE_ACQUIRED: Gauge = "skidway_share_acquired_records" [];
        /// Their records that wait for a dead letter to be stored.
        SHARE_DEAD_LETTERS: Gauge = "skidway_share_pending_dead_letters" [];
        /// Records by what befell them: delivered, accepted, released, rejected, expired, exhausted or dead_lettered.
        SHARE_RECORDS: Counter = "skidway_share_records_total" ["event"];
    }
    "Transactions" {
        /// The transactional ids that this node coordinates.
        TRANSACTIONAL_IDS: Gauge = "skidway_transactional_ids" [];
        /// Their transactions that are open, or still wait for markers.
        OPEN_TRANSACTIONS: Gauge = "skidway_open_transactions" [];
        /// The most records that open transactions hold back in a partition that this node leads.
        STABLE_OFFSET_LAG: Gauge = "skidway_stable_offset_lag_records" [];
    }
    "Only in a cluster" {
        /// The registered nodes that are up, and those that are down.
        NODES: Gauge = "skidway_nodes" ["state"];
        /// The id of the node that leads the quorum, or -1.
        QUORUM_LEADER: Gauge = "skidway_quorum_leader" [];
        /// A number that rises with each election.
        QUORUM_TERM: Gauge = "skidway_quorum_term" [];
        /// 1 while the quorum answers this node's heartbeats.
        QUORUM_LEASE: Gauge = "skidway_quorum_lease" [];
        /// 1 if this node votes.
        QUORUM_VOTER: Gauge = "skidway_quorum_voter" [];
        /// How far this node has applied the quorum's log.
        QUORUM_APPLIED: Gauge = "skidway_quorum_applied_entries" [];
        /// The entries of that log that this node keeps beside its snapshot.
        QUORUM_KEPT: Gauge = "skidway_quorum_kept_entries" [];
        /// 1 for what [the balancer](balancing.md#watching-it) is doing. Only the node that leads the quorum has this.
        BALANCER_STATE: Gauge = "skidway_balancer_state" ["state"];
        /// The moves that this node's balancer has begun: to balance, drain or heal.
        BALANCER_MOVES: Counter = "skidway_balancer_moves_total" ["cause"];
        /// The moves that it has taken back.
        BALANCER_WITHDRAWALS: Counter = "skidway_balancer_withdrawals_total" [];
        /// The partitions of the whole cluster that are being moved. The cause is balance, drain, heal, command or reassignment.
        MOVING: Gauge = "skidway_moving_partitions" ["cause"];
        /// The registered nodes that are drained or retired.
        CORDONED: Gauge = "skidway_cordoned_nodes" [];
    }
    "Only with TLS" {
        /// When a certificate in use runs out, in seconds since 1970: the listener's own, those of its chain, and their authority if the trust store has it.
        CERTIFICATE_EXPIRY: Gauge = "skidway_certificate_expiry_time_seconds" ["listener", "subject"];
    }
    "Only for chosen topics" {
        /// The size of this node's replica. `skidway.metrics.partitions` [chooses the topics](monitoring.md#metrics-by-partition) of this table.
        PARTITION_SIZE: Gauge = "skidway_partition_size_bytes" ["topic", "partition"];
        /// The first offset that the replica holds.
        PARTITION_START: Gauge = "skidway_partition_start_offset" ["topic", "partition"];
        /// The offset after its last record.
        PARTITION_END: Gauge = "skidway_partition_end_offset" ["topic", "partition"];
        /// The offset where its committed records end.
        PARTITION_WATERMARK: Gauge = "skidway_partition_high_watermark" ["topic", "partition"];
        /// 1 if this node leads the partition. Only the leader has the next four.
        PARTITION_LEADER: Gauge = "skidway_partition_leader" ["topic", "partition"];
        /// Its replicas, without those that a move is still filling.
        PARTITION_REPLICAS: Gauge = "skidway_partition_replicas" ["topic", "partition"];
        /// Its in-sync replicas.
        PARTITION_IN_SYNC: Gauge = "skidway_partition_in_sync_replicas" ["topic", "partition"];
        /// The fewest in-sync replicas with which it takes acks=all.
        PARTITION_MIN_IN_SYNC: Gauge = "skidway_partition_min_in_sync_replicas" ["topic", "partition"];
        /// The most records that one of its followers lacks.
        PARTITION_FOLLOWER_LAG: Gauge = "skidway_partition_follower_lag_records" ["topic", "partition"];
        /// The records that exist after the group's committed offset. The group's coordinator has it.
        PARTITION_GROUP_LAG: Gauge = "skidway_partition_group_lag_records" ["group", "topic", "partition"];
    }
}

#[test]
fn the_manual_has_every_metric() {
    use crate::manual::{code, generate, table};
    let row = |metric: &&Metric| {
        let labels = Vec::from_iter(metric.labels.iter().map(code)).join(", ");
        [
            code(metric.name),
            metric.kind.as_str().into(),
            labels,
            metric.help.into(),
        ]
    };
    let section = |(title, metrics): &(&str, &[&Metric])| {
        let titles = ["Metric", "Type", "Labels", "Meaning"];
        format!("## {title}\n\n{}", table(titles, metrics.iter().map(row)))
    };
    let text = Vec::from_iter(SECTIONS.iter().map(section)).join("\n");
    generate("metrics.md", [("metrics", text)]);
}
