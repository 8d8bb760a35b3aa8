//! Broker settings. To add one, add its row to the table here, and write the manual afresh.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::cluster::is_loopback;
use super::connections::SASL_RECEIVE_SIZE_MAX;
use super::listener::{self, Address, Listener};
use super::review::Review;
use super::setting::{ConfigError, Kind, Setting, int, list_items, long};
use super::{
    GroupConfig, Settings, TopicConfig, Voters, foreign, group, membership, security, topic,
};
use crate::host::IoKind;
use crate::ids::NodeId;

pub const ADMIN_LISTENER: &str = "skidway.admin.listener";
pub const CLUSTER_ID: &str = "skidway.cluster.id";
pub const FOLLOWER_THROTTLE: &str = "follower.replication.throttled.rate";
pub const LEADER_THROTTLE: &str = "leader.replication.throttled.rate";

/// Makes a field of [`BrokerConfig`] and a row of `ROWS` out of each line.
macro_rules! broker_settings {
    ($(#[doc = $doc:literal] $field:ident: $type:ty = $name:literal, $kind:expr $(, $default:literal)?;)*) => {
        /// The settings that the broker started with.
        #[derive(Clone, Debug)]
        pub struct BrokerConfig {
            $(#[doc = $doc] pub $field: $type,)*
            pub data_dir: PathBuf,
            /// Never empty.
            pub listeners: Vec<Listener>,
            /// Every setting of ours that was given, checked. Topics take their defaults from it.
            pub given: Settings,
            /// What was set while running and wins over `given`, but for topics' defaults and stores.
            pub dynamic: Settings,
            /// All that the process may have, once the machine has been examined.
            pub process_memory: Option<u64>,
        }

        const ROWS: &[Setting] = &[$(row($name, $kind, &[$($default)?], $doc),)*];

        impl BrokerConfig {
            fn with_fields(
                given: Settings,
                data_dir: PathBuf,
                listeners: Vec<Listener>,
            ) -> Result<Self, ConfigError> {
                Ok(Self { $($field: field(&given, $name)?,)* data_dir, listeners, given, dynamic: Settings::new(), process_memory: None })
            }

            /// Brings a setting's field, if it has one, in line with `dynamic` and `given`.
            pub(super) fn read_again(&mut self, name: &str) {
                let layer = if self.dynamic.contains_key(name) { &self.dynamic } else { &self.given };
                $(if name == $name && let Ok(value) = field(layer, name) {
                    self.$field = value;
                })*
            }
        }
    };
}

broker_settings! {
    /// This node's id. A data directory keeps the id that it was first used with.
    node_id: NodeId = "node.id", int(0), "0";
    /// The rack that this node is in. Replicas spread over racks, and consumers read from their own.
    broker_rack: Option<String> = "broker.rack", Kind::Text;
    /// The partition count of a topic that is created without one.
    num_partitions: i32 = "num.partitions", int(1), "1";
    /// The replica count of a topic that is created without one. Unset: 3 in a cluster of three or more.
    default_replication_factor: i16 = "default.replication.factor", Kind::Short(1, i16::MAX), "1";
    /// Whether asking for an unknown topic's metadata creates it.
    auto_create_topics_enable: bool = "auto.create.topics.enable", Kind::Boolean, "true";
    /// Whether topics may be deleted.
    delete_topic_enable: bool = "delete.topic.enable", Kind::Boolean, "true";

    /// The nodes that form the cluster, as ID@HOST:PORT,... Unset: this node runs alone.
    voters: Voters = "controller.quorum.voters", Kind::Text;
    /// Whether a node that joins without a vote takes one when it has caught up, unless its only role is broker.
    quorum_auto_join: bool = "controller.quorum.auto.join.enable", Kind::Boolean, "false";
    /// How long the quorum's leader may be silent. Another is elected within twice this.
    quorum_election_timeout_ms: u64 = "controller.quorum.election.timeout.ms", int(40), "1000";
    /// How often a node tells the quorum that it is running.
    broker_heartbeat_interval_ms: u64 = "broker.heartbeat.interval.ms", int(1), "250";
    /// A node that is silent this long is fenced, and others take its partitions.
    broker_session_timeout_ms: u64 = "broker.session.timeout.ms", int(100), "3000";
    /// The listener that followers fetch from. Unset: the first.
    inter_broker_listener_name: Option<String> = "inter.broker.listener.name", Kind::Text;
    /// The protocol of that listener. Without a name, the first that has it is used.
    inter_broker_protocol: Option<String> = "security.inter.broker.protocol", Kind::Text;
    /// Whether preferred leaders take their partitions back.
    auto_leader_rebalance_enable: bool = "auto.leader.rebalance.enable", Kind::Boolean, "true";
    /// How often that is looked into.
    leader_imbalance_check_interval_seconds: u64 = "leader.imbalance.check.interval.seconds", long(1), "5";
    /// A file with the secret that the nodes know each other by. A secured cluster needs one.
    cluster_secret_file: Option<String> = "skidway.cluster.secret.file", Kind::Text;
    /// What a secured cluster does without that file: with secret it stops, and with listeners its nodes trust each other as Kafka's do.
    cluster_trust: String = "skidway.cluster.trust", Kind::Choice(&["secret", "listeners"]), "secret";
    /// The id that a new cluster gets, and that an existing one must have. Unset: a random one.
    cluster_id: Option<String> = "skidway.cluster.id", Kind::Text;
    /// How many entries the quorum's log gains between snapshots.
    quorum_snapshot_entries: u64 = "skidway.quorum.snapshot.entries", int(1), "1000";
    /// The highest level of the feature `skidway.version` that this node announces. Unset: the highest of its release.
    version_max: Option<i16> = "skidway.version.max", Kind::Int(1, i16::MAX as i32);

    /// How often retention looks for segments to delete.
    log_retention_check_interval_ms: i64 = "log.retention.check.interval.ms", long(1), "300000";
    /// Whether compaction runs.
    log_cleaner_enable: bool = "log.cleaner.enable", Kind::Boolean, "true";
    /// How long compaction rests when it finds nothing to do.
    log_cleaner_backoff_ms: i64 = "log.cleaner.backoff.ms", long(0), "15000";
    /// The most bytes that compaction reads and writes in a second, over all cores.
    log_cleaner_bytes_per_second: Option<f64> = "log.cleaner.io.max.bytes.per.second", Kind::Double;
    /// The memory for compaction's table of keys, over all cores.
    log_cleaner_dedupe_buffer_size: usize = "log.cleaner.dedupe.buffer.size", long(1024), "134217728";

    /// The largest request; a larger one closes its connection.
    socket_request_max_bytes: usize = "socket.request.max.bytes", int(1), "104857600";
    /// The most record bytes in one Fetch answer, but for its first batch.
    fetch_max_bytes: usize = "fetch.max.bytes", int(1024), "57671680";
    /// A connection that is idle this long is closed; -1 for never.
    connections_max_idle_ms: i64 = "connections.max.idle.ms", long(-1), "600000";
    /// The most connections at once. The limit on open files may allow fewer. Unless it is set, a limit on memory lowers it.
    max_connections: usize = "max.connections", int(0), "2147483647";
    /// The most connections from one address.
    max_connections_per_ip: usize = "max.connections.per.ip", int(0), "2147483647";
    /// Hosts that have a limit of their own in place of that one, as HOST:COUNT,...
    max_connections_per_ip_overrides: String = "max.connections.per.ip.overrides", Kind::Text;
    /// The most new connections in a second. Further ones wait.
    max_connection_rate: usize = "max.connection.creation.rate", int(0), "2147483647";
    /// A client may use this many windows' worth of its quota at once, less one.
    quota_windows: u32 = "quota.window.num", int(1), "11";
    /// The length of such a window. It is also the longest wait for request_percentage.
    quota_window_seconds: u64 = "quota.window.size.seconds", int(1), "1";
    /// A client may use this many windows' worth of its controller_mutation_rate at once.
    controller_quota_windows: u32 = "controller.quota.window.num", int(1), "11";
    /// The length of such a window.
    controller_quota_window_seconds: u64 = "controller.quota.window.size.seconds", int(1), "1";
    /// The memory for requests, shared out among the cores. Each keeps room for the largest request. -1 leaves it to --memory.
    queued_max_request_bytes: i64 = "queued.max.request.bytes", long(-1), "-1";
    /// The most partitions in one DescribeTopicPartitions answer.
    max_request_partition_size_limit: usize = "max.request.partition.size.limit", int(1), "2000";
    /// How long a partition remembers an idle idempotent producer.
    producer_id_expiration_ms: i64 = "producer.id.expiration.ms", int(1), "86400000";

    /// A follower that has not caught up for this long leaves the in-sync set.
    replica_lag_time_max_ms: u64 = "replica.lag.time.max.ms", int(1), "10000";
    /// How long a leader holds a follower's fetch that finds nothing. Keep it well below the lag limit.
    replica_fetch_wait_max_ms: u64 = "replica.fetch.wait.max.ms", int(1), "500";
    /// The most that a follower fetches of one partition at once, but for its first batch.
    replica_fetch_max_bytes: i32 = "replica.fetch.max.bytes", int(0), "8388608";
    /// The most that a core fetches from one leader at once, but for the first batch.
    replica_fetch_response_max_bytes: i32 = "replica.fetch.response.max.bytes", int(0), "16777216";
    /// With Kafka's RackAwareReplicaSelector, a leader sends a consumer to a follower in its client.rack. Empty: it never does.
    replica_selector: String = "replica.selector.class", Kind::Choice(&["org.apache.kafka.common.replica.RackAwareReplicaSelector", ""]), "org.apache.kafka.common.replica.RackAwareReplicaSelector";

    /// Kafka's StandardAuthorizer, by its full class name, turns ACLs on. Unset: everyone may do everything.
    authorizer: Option<String> = "authorizer.class.name", Kind::Choice(&["org.apache.kafka.metadata.authorizer.StandardAuthorizer", ""]);
    /// Who is above ACLs, as User:NAME with semicolons between.
    super_users: String = "super.users", Kind::Text;
    /// Whether a resource that no ACL mentions is open to everyone.
    allow_everyone_if_no_acl_found: bool = "allow.everyone.if.no.acl.found", Kind::Boolean, "false";
    /// A directory with a file for each further SASL user, which has the user's name and holds the password.
    users_dir: Option<String> = "skidway.users.dir", Kind::Text;
    /// The largest request before a client has logged in. More than 1 MiB is lowered to that.
    sasl_server_max_receive_size: usize = "sasl.server.max.receive.size", Kind::Int(256, SASL_RECEIVE_SIZE_MAX), "16384";
    /// How long a SASL login lasts before the client must log in again on its connection; 0 for no limit.
    connections_max_reauth_ms: usize = "connections.max.reauth.ms", long(0), "0";
    /// How long a client waits to hear that its password is wrong.
    failed_authentication_delay_ms: u64 = "connection.failed.authentication.delay.ms", int(0), "100";
    /// How long a new connection may take over TLS and SASL together.
    authentication_timeout_ms: u64 = "skidway.authentication.timeout.ms", int(1), "10000";

    /// The partition count of __consumer_offsets, fixed when that topic is created.
    offsets_topic_num_partitions: i32 = "offsets.topic.num.partitions", int(1), "50";
    /// The replica count of __consumer_offsets, capped at the number of nodes.
    offsets_topic_replication_factor: i16 = "offsets.topic.replication.factor", Kind::Short(1, i16::MAX), "3";
    /// The segment size that __consumer_offsets is created with.
    offsets_topic_segment_bytes: u32 = "offsets.topic.segment.bytes", int(1 << 20), "104857600";
    /// How long the offsets of a group without members are kept.
    offsets_retention_minutes: i64 = "offsets.retention.minutes", int(1), "10080";
    /// How often expired offsets are looked for.
    offsets_retention_check_interval_ms: i64 = "offsets.retention.check.interval.ms", long(1), "600000";
    /// The longest text that may be committed with an offset.
    offset_metadata_max_bytes: usize = "offset.metadata.max.bytes", int(0), "4096";
    /// The shortest session timeout that a group member may ask for.
    group_min_session_timeout_ms: i32 = "group.min.session.timeout.ms", int(0), "6000";
    /// The longest session timeout that a group member may ask for.
    group_max_session_timeout_ms: i32 = "group.max.session.timeout.ms", int(0), "1800000";
    /// How long an empty group waits for more members before its first assignment.
    group_initial_rebalance_delay_ms: i32 = "group.initial.rebalance.delay.ms", int(0), "3000";
    /// The most members in one group.
    group_max_size: usize = "group.max.size", int(1), "2147483647";
    /// The group protocols that are served. Classic always is, and share goes by the feature share.version.
    group_rebalance_protocols: String = "group.coordinator.rebalance.protocols", Kind::List(&["classic", "consumer", "share", "streams"]), "classic,consumer,streams";
    /// The most members in one group of the consumer protocol.
    group_consumer_max_size: usize = "group.consumer.max.size", int(1), "2147483647";
    /// The assignors that members may ask for. The first is the default.
    group_consumer_assignors: String = "group.consumer.assignors", Kind::List(&["uniform", "range"]), "uniform,range";
    /// How often a pattern is matched again while the topics stay the same, to follow ACLs.
    group_consumer_regex_refresh_interval_ms: u64 = "group.consumer.regex.refresh.interval.ms", int(1), "600000";
    /// Which way a group with members may change its protocol: bidirectional, upgrade, downgrade or disabled.
    group_consumer_migration_policy: String = "group.consumer.migration.policy", Kind::Word(&["bidirectional", "upgrade", "downgrade", "disabled"]), "bidirectional";
    /// The most members in one share group.
    group_share_max_size: usize = "group.share.max.size", Kind::Int(1, 1000), "200";
    /// The most members in one streams group. Each thread of an application is a member.
    group_streams_max_size: usize = "group.streams.max.size", int(1), "2147483647";

    /// The most share sessions on this node. A member has one on each node that it fetches from.
    share_sessions_max: usize = "group.share.max.share.sessions", int(1), "2000";
    /// The partition count of __share_group_state, fixed when that topic is created.
    share_topic_num_partitions: i32 = "share.coordinator.state.topic.num.partitions", int(1), "50";
    /// The replica count of __share_group_state, capped at the number of nodes.
    share_topic_replication_factor: i16 = "share.coordinator.state.topic.replication.factor", Kind::Short(1, i16::MAX), "3";
    /// The min.insync.replicas that __share_group_state is created with.
    share_topic_min_isr: i32 = "share.coordinator.state.topic.min.isr", int(1), "2";
    /// The segment size that __share_group_state is created with.
    share_topic_segment_bytes: u32 = "share.coordinator.state.topic.segment.bytes", int(1 << 20), "104857600";
    /// How often __share_group_state is trimmed. A busy partition of it is trimmed sooner.
    share_prune_interval_ms: u64 = "share.coordinator.state.topic.prune.interval.ms", int(1), "300000";
    /// How many updates of a share partition's state lie between two of its snapshots.
    share_updates_per_snapshot: u32 = "share.coordinator.snapshot.update.records.per.snapshot", Kind::Int(0, 500), "500";
    /// Whether a share group's dead-letter topic is created when it is first needed.
    dead_letter_auto_create: bool = "errors.deadletterqueue.auto.create.topics.enable", Kind::Boolean, "false";

    /// The longest timeout that a transactional producer may ask for.
    transaction_max_timeout_ms: i32 = "transaction.max.timeout.ms", int(1), "900000";
    /// How long a transactional id is kept after its last transaction.
    transactional_id_expiration_ms: i64 = "transactional.id.expiration.ms", int(1), "604800000";
    /// Whether a write of transaction.version 1 is refused unless its partition was added to the transaction.
    verifies_transactions: bool = "transaction.partition.verification.enable", Kind::Boolean, "true";
    /// The partition count of __transaction_state, fixed when that topic is created.
    transaction_topic_num_partitions: i32 = "transaction.state.log.num.partitions", int(1), "50";
    /// The replica count of __transaction_state, capped at the number of nodes.
    transaction_topic_replication_factor: i16 = "transaction.state.log.replication.factor", Kind::Short(1, i16::MAX), "3";
    /// The min.insync.replicas that __transaction_state is created with.
    transaction_topic_min_isr: i32 = "transaction.state.log.min.isr", int(1), "2";
    /// The segment size that __transaction_state is created with.
    transaction_topic_segment_bytes: u32 = "transaction.state.log.segment.bytes", int(1 << 20), "104857600";

    /// The cores to run on, such as 0-3,6. Unset: as many as the CPU quota and the memory allow.
    cores: Option<Vec<usize>> = "skidway.cores", Kind::Text;
    /// How the cores do I/O: uring, portable (epoll and threads), or auto, which is uring wherever that works.
    io: IoChoice = "skidway.io", Kind::Word(&["auto", "uring", "portable"]), "auto";
    /// The ceiling for requests, write buffers and caches, over all cores. Unset: 1 GiB a core, or about half of the control group's or the machine's memory if that is less.
    memory_bytes: Option<usize> = "skidway.memory.bytes", Kind::Size(16 << 20);
    /// HOST:PORT for metrics, health and profiles. Unset: loopback, on 9644 or else any free port. Empty: none.
    admin_listener: Option<Address> = "skidway.admin.listener", Kind::Text;
    /// The topics that have metrics for each partition. A name may end in `*`, and `*` alone is every topic.
    metrics_partitions: String = "skidway.metrics.partitions", Kind::List(&[]);
    /// Whether a day of history is kept for profiles, and time in sockets' buffers is counted.
    flight_recorder: bool = "skidway.flight.recorder", Kind::Boolean, "true";
    /// The flight recorder logs a request or a stall that takes this long. -1: never.
    slow_log_ms: i64 = "skidway.slow.log.ms", long(-1), "500";
    /// The form of the broker's own log lines.
    log_format: LogFormat = "skidway.log.format", Kind::Choice(&["text", "json"]), "text";
    /// Whether acks=all waits for a sync. False gives Kafka's promise, which power loss can break.
    acks_all_sync: bool = "skidway.acks.all.sync", Kind::Boolean, "true";
    /// The size of each core's journal. Unless it is set, a small volume or little memory lowers it.
    journal_bytes: u64 = "skidway.journal.bytes", Kind::Size(1 << 20), "67108864";
    /// Producers are refused when less than this is free on the data directory's file system. Unless it is set, it is at most a sixteenth of that.
    disk_reserve_bytes: u64 = "skidway.disk.reserve.bytes", Kind::Size(0), "268435456";
    /// Every stored byte is read and checked at least once in this time, which is 14 days by default. 0 turns that off.
    scrub_period_ms: u64 = "skidway.scrub.period.ms", long(0), "1209600000";
    /// The most partitions over all topics.
    max_partitions: usize = "skidway.max.partitions", int(1), "100000";
    /// The most groups on one core.
    max_groups: usize = "skidway.max.groups", int(1), "100000";
    /// The most transactional ids on one core.
    max_transactional_ids: usize = "skidway.max.transactional.ids", int(1), "100000";
    /// The most pairs of idempotent producer and partition that one core remembers.
    max_producers: usize = "skidway.max.producers", int(1), "200000";
    /// The most array items, such as topics and partitions, in one request.
    max_request_items: usize = "skidway.max.request.items", int(1), "250000";
    /// The most that one compressed batch may expand to. Unless it is set, large records get more.
    max_decompressed_bytes: usize = "skidway.max.decompressed.bytes", Kind::Size(1024), "67108864";
}

/// Settings that have no field of their own, because several make one value together.
#[rustfmt::skip]
const COMBINED_ROWS: &[Setting] = &[
    row("log.dirs", Kind::Text, &[], "The data directory. There is only one."),
    row("log.dir", Kind::Text, &["./data"], "Used when log.dirs is not set."),
    row("broker.id", int(-1), &["-1"], "Used when node.id is not set."),
    row("listeners", Kind::List(&[]), &["PLAINTEXT://127.0.0.1:9092"],
        "Where to listen, as NAME://HOST:PORT,... An empty host means every interface; port 0, any free port."),
    row("advertised.listeners", Kind::List(&[]), &[],
        "Where clients are told to connect, by listener name. Unset: the listener's own address."),
    row("listener.security.protocol.map", Kind::List(&[]), &[],
        "NAME:PROTOCOL,... for listeners that are not named after their protocol."),
    row("controller.listener.names", Kind::List(&[]), &["CONTROLLER"],
        "The listener for the quorum's traffic. A node alone does not open it."),
    row("controller.quorum.bootstrap.servers", Kind::List(&[]), &[],
        "The voters without their ids, as HOST:PORT,... Used when controller.quorum.voters is not set."),
    row("skidway.quorum.of.one", Kind::Boolean, &["false"],
        "Whether voters that name only this node make it a cluster, for good. --voters sets it."),
    row(FOLLOWER_THROTTLE, long(0), &["9223372036854775807"],
        "The bytes a second at which this node copies its throttled replicas. It can change while running."),
    row(LEADER_THROTTLE, long(0), &["9223372036854775807"],
        "The bytes a second that this node sends of its throttled replicas to followers that are out of sync. It can change while running."),
];

pub(super) const fn row(
    name: &'static str,
    kind: Kind,
    default: &[&'static str],
    documentation: &'static str,
) -> Setting {
    Setting {
        name,
        kind,
        default: default.first().copied(),
        synonym: None,
        documentation: documentation.trim_ascii(),
        has_effect: true,
    }
}

pub(super) static BROKER_SETTINGS: LazyLock<BTreeMap<&str, Setting>> = LazyLock::new(|| {
    let rows = ROWS
        .iter()
        .chain(COMBINED_ROWS)
        .chain(super::balancing::ROWS)
        .chain(security::ROWS)
        .copied()
        .chain(topic::broker_rows())
        .chain(group::table::broker_rows());
    rows.map(|setting| (setting.name, setting)).collect()
});

pub fn broker_setting(name: &str) -> Option<&'static Setting> {
    BROKER_SETTINGS.get(name)
}

/// Every name that start-up accepts.
pub(super) fn known_names() -> impl Iterator<Item = &'static str> {
    BROKER_SETTINGS.keys().copied().chain(foreign::names())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

/// `None` leaves it to the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoChoice(pub Option<IoKind>);

impl BrokerConfig {
    /// Checks settings whose layers are already merged. Also returns notices for the operator.
    pub fn new(settings: &Settings) -> Result<(Self, Vec<String>), ConfigError> {
        let Review {
            mut given,
            mut notices,
            refusals,
        } = Review::of(settings);
        if let Some((_, refusal)) = refusals.into_iter().next() {
            return Err(refusal);
        }
        if let Some(id) = given.get("broker.id").filter(|id| *id != "-1").cloned() {
            given.entry("node.id".into()).or_insert(id);
        }
        TopicConfig::check_together(&Settings::new(), &given)?;

        membership::check_roles(settings)?;
        let mut listeners = listener::from_settings(&given)?;
        if !given.contains_key("listeners") && !is_loopback(&listeners[0].advertised) {
            let Listener {
                bind, advertised, ..
            } = &listeners[0];
            notices.push(format!(
                "listeners is not set, so only {bind} is opened, although clients are sent to \
                 {advertised}; for every interface, as in Kafka, set listeners=PLAINTEXT://:9092"
            ));
        }
        security::share_out(settings, &mut given, &mut listeners, &mut notices)?;
        let data_dir = data_dir(&given)?;
        let mut config = Self::with_fields(given, data_dir, listeners)?;
        config.find_quorum(settings, &mut notices)?;
        if config.group_min_session_timeout_ms > config.group_max_session_timeout_ms {
            let conflict = "group.min.session.timeout.ms is above group.max.session.timeout.ms";
            return Err(ConfigError(conflict.into()));
        }
        config.check_groups()?;
        config.check_connections(&mut notices)?;
        let is_malformed =
            |user: &&str| !user.is_empty() && !user.starts_with("User:") || user.contains(",User:");
        if let Some(user) = config
            .super_users
            .split(';')
            .map(str::trim)
            .find(is_malformed)
        {
            return Err(ConfigError::invalid(
                "super.users",
                user,
                "Expected User:NAME;User:NAME",
            ));
        }
        config.check_cluster(&mut notices)?;
        Ok((config, notices))
    }

    fn check_groups(&self) -> Result<(), ConfigError> {
        if self.group_consumer_assignors.is_empty() {
            let fault = "group.consumer.assignors must name at least one assignor";
            return Err(ConfigError(fault.into()));
        }
        GroupConfig::check_defaults(&self.given)
    }

    pub fn serves_group_protocol(&self, protocol: &str) -> bool {
        list_items(&self.group_rebalance_protocols).any(|name| name == protocol)
    }

    /// Each core's share of `skidway.memory.bytes`.
    pub fn memory_bytes_per_core(&self, core_count: usize) -> usize {
        self.memory_bytes
            .map_or(1 << 30, |total| total / core_count.max(1))
    }
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::new(&Settings::new())
            .expect("the table's defaults are valid")
            .0
    }
}

fn data_dir(given: &Settings) -> Result<PathBuf, ConfigError> {
    let name = if given.contains_key("log.dirs") {
        "log.dirs"
    } else {
        "log.dir"
    };
    let list = text(given, name);
    match list_items(list).collect::<Vec<_>>()[..] {
        [directory] => Ok(directory.into()),
        _ => Err(ConfigError::invalid(
            name,
            list,
            "Skidway uses exactly one data directory",
        )),
    }
}

/// A setting's given value, or else its default, or else nothing.
pub(super) fn text<'a>(given: &'a Settings, name: &str) -> &'a str {
    let default = || broker_setting(name)?.default;
    given
        .get(name)
        .map(String::as_str)
        .or_else(default)
        .unwrap_or_default()
}

fn field<T: Field>(given: &Settings, name: &str) -> Result<T, ConfigError> {
    let text = text(given, name);
    T::parse(text).map_err(|reason| ConfigError::invalid(name, text, reason))
}

/// A type that a field of [`BrokerConfig`] can have.
trait Field: Sized {
    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! fields_from_str {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.parse::<Self>().map_err(|error| error.to_string())
            }
        }
    )*};
}

fields_from_str!(
    bool, f64, i16, i32, i64, u32, u64, usize, String, NodeId, Voters, Address
);

impl<T: Field> Field for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }
}

impl Field for LogFormat {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(if text == "json" {
            Self::Json
        } else {
            Self::Text
        })
    }
}

impl Field for IoChoice {
    fn parse(text: &str) -> Result<Self, String> {
        let kinds = [IoKind::Uring, IoKind::Portable];
        Ok(Self(kinds.into_iter().find(|kind| kind.name() == text)))
    }
}

/// A list of cores, as `taskset -c` takes it. The result is sorted and has no repeats.
impl Field for Vec<usize> {
    fn parse(text: &str) -> Result<Self, String> {
        let number = |digits: &str| digits.trim().parse::<u16>().ok().map(usize::from);
        let mut cores = std::collections::BTreeSet::new();
        for item in text.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => cores.extend(first..=last),
                _ => return Err("Not a list of cores, such as 0-3,6".into()),
            }
        }
        Ok(cores.into_iter().collect())
    }
}
