//! Kafka's broker settings that Skidway has no row for. A row in `broker.rs` wins over this file.

use super::listener::split_prefix;
use super::setting::{ConfigError, excerpt};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Foreign {
    /// Accepted with a notice.
    Harmless,
    /// Ignoring it would let in, or allow, what the operator means to keep out.
    Security,
    TieredStorage,
    Unknown,
}

pub(super) fn classify(name: &str, value: &str) -> Foreign {
    let is = |word: &str| value.trim().eq_ignore_ascii_case(word);
    let per_listener = split_prefix(name);
    let plain_name = per_listener.map_or(name, |(_, setting)| setting);
    let of_mechanism = plain_name
        .split_once('.')
        .filter(|_| per_listener.is_some());
    let decides_logins = match of_mechanism {
        // The first is never offered. What decides logins by the second has rows.
        Some(("gssapi" | "oauthbearer", _)) => return Foreign::Harmless,
        Some((_, "sasl.server.callback.handler.class")) => true,
        _ => false,
    };
    if decides_logins || is_security(plain_name) {
        let is_default = |&(known, value): &(&str, &str)| plain_name.ends_with(known) && is(value);
        return match is("") || AS_IF_UNSET.iter().any(is_default) {
            true => Foreign::Harmless,
            false => Foreign::Security,
        };
    }
    if name == "remote.log.storage.system.enable" && is("true") {
        return Foreign::TieredStorage;
    }
    let is_known = names().any(|known| known == plain_name)
        || super::broker_setting(plain_name).is_some()
        || PLUGIN_PREFIXES
            .iter()
            .any(|prefix| plain_name.starts_with(prefix));
    if is_known {
        Foreign::Harmless
    } else {
        Foreign::Unknown
    }
}

pub(super) fn is_security(name: &str) -> bool {
    SECURITY.contains(&name)
}

/// Whether it asks for Java code that decides who is trusted, or what they may do.
pub fn is_unsupported_security(name: &str, value: &str) -> bool {
    classify(name, value) == Foreign::Security
}

pub(super) fn unsupported_security(name: &str) -> ConfigError {
    ConfigError(format!(
        "{} is a security setting that Skidway does not support; starting without it \
         would leave the broker more open than you intend, so remove it if that is acceptable",
        excerpt(name)
    ))
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let harmless = [KAFKA_4, KAFKA_3, OF_JAVAS_SECURITY].map(str::split_whitespace);
    harmless
        .into_iter()
        .flatten()
        .chain(SECURITY.iter().copied())
}

/// These pick among Java's implementations, or say how Kafka's brokers log in to one another.
/// Kafka itself ignores a JAAS line or a handler without a listener's and a mechanism's prefix.
const OF_JAVAS_SECURITY: &str = "
    sasl.client.callback.handler.class sasl.jaas.config sasl.mechanism.controller.protocol
    sasl.mechanism.inter.broker.protocol sasl.server.callback.handler.class security.providers
    ssl.provider ssl.secure.random.implementation";

/// Values that ask for what Skidway does anyway.
#[rustfmt::skip]
const AS_IF_UNSET: &[(&str, &str)] = &[
    ("manager.algorithm", "PKIX"),
    ("manager.algorithm", "SunPKIX"),
    ("manager.algorithm", "X509"),
    ("manager.algorithm", "SunX509"),
    ("manager.algorithm", "NewSunX509"),
    ("manager.algorithm", "IbmX509"),
    ("principal.builder.class", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"),
    ("sasl.server.callback.handler.class", "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler"),
    ("ssl.engine.factory.class", "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"),
    ("ssl.engine.factory.class", "org.apache.kafka.common.security.ssl.CommonNameLoggingSslEngineFactory"),
];

const SECURITY: &[&str] = &[
    "allow.everyone.if.no.acl.found",
    "alter.config.policy.class.name",
    "authorizer.class.name",
    "create.topic.policy.class.name",
    "principal.builder.class",
    "ssl.engine.factory.class",
    "ssl.keymanager.algorithm",
    "ssl.trustmanager.algorithm",
    "super.users",
];

/// Families of settings that Kafka passes on to something else, or that open a door we lack.
const PLUGIN_PREFIXES: &[&str] = &[
    "config.providers.",
    "delegation.token.",
    "password.encoder.",
    "rlmm.config.",
    "rsm.config.",
    "sasl.kerberos.",
    "sasl.login.",
    "sasl.oauthbearer.",
    "zookeeper.ssl.",
];

/// Gone from Kafka 4, but still in many files.
const KAFKA_3: &str = "
    auto.include.jmx.reporter broker.id.generation.enable control.plane.listener.name
    controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms
    eligible.leader.replicas.enable group.coordinator.new.enable group.share.enable
    inter.broker.protocol.version leader.imbalance.per.broker.percentage
    log.message.downconversion.enable log.message.format.version
    log.message.timestamp.difference.max.ms offsets.commit.required.acks reserved.broker.max.id
    zookeeper.clientCnxnSocket zookeeper.connect zookeeper.connection.timeout.ms
    zookeeper.max.in.flight.requests zookeeper.metadata.migration.enable
    zookeeper.session.timeout.ms zookeeper.set.acl zookeeper.sync.time.ms";

const KAFKA_4: &str = "
    add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms
    alter.log.dirs.replication.quota.window.num
    alter.log.dirs.replication.quota.window.size.seconds background.threads
    client.quota.callback.class config.providers controlled.shutdown.enable
    controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
    controller.quorum.append.linger.ms controller.quorum.election.backoff.max.ms
    controller.quorum.fetch.max.bytes controller.quorum.fetch.snapshot.max.bytes
    controller.quorum.fetch.timeout.ms controller.quorum.request.timeout.ms
    controller.quorum.retry.backoff.ms
    controller.socket.timeout.ms cordoned.log.dirs
    delete.records.purgatory.purge.interval.requests early.start.listeners
    fetch.purgatory.purge.interval.requests follower.fetch.last.tiered.offset.enable
    group.consumer.assignor.offload.enable group.coordinator.append.linger.ms
    group.coordinator.background.threads group.coordinator.cached.buffer.max.bytes
    group.coordinator.threads group.share.assignor.offload.enable group.share.assignors
    group.share.dlq.manager.class.name group.share.initialize.retry.interval.ms
    group.share.persister.class.name
    group.streams.acceptable.recovery.lag group.streams.assignor.offload.enable
    group.streams.assignors group.streams.max.warmup.replicas
    group.streams.num.warmup.replicas
    group.streams.topology.description.plugin.class initial.broker.registration.timeout.ms
    internal.metadata.delete.delay.millis internal.metadata.log.segment.bytes
    internal.metadata.max.batch.size.in.bytes kafka.metrics.polling.interval.secs
    kafka.metrics.reporters log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size
    log.cleaner.threads log.dir.failure.timeout.ms log.flush.offset.checkpoint.interval.ms
    log.flush.start.offset.checkpoint.interval.ms log.initial.task.delay.ms
    max.incremental.fetch.session.cache.slots metadata.log.dir
    metadata.log.max.record.bytes.between.snapshots metadata.log.max.snapshot.interval.ms
    metadata.log.segment.bytes metadata.log.segment.ms metadata.max.idle.interval.ms
    metadata.max.retention.bytes metadata.max.retention.ms metric.reporters metrics.num.samples
    metrics.recording.level metrics.sample.window.ms num.io.threads num.network.threads
    num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads num.replica.fetchers
    offsets.commit.timeout.ms offsets.load.buffer.size offsets.topic.compression.codec
    process.roles producer.id.expiration.check.interval.ms
    producer.purgatory.purge.interval.requests queued.max.requests
    remote.fetch.max.wait.ms remote.list.offsets.request.timeout.ms
    remote.log.index.file.cache.total.size.bytes remote.log.index.file.cache.ttl.ms
    remote.log.manager.copier.thread.pool.size remote.log.manager.copy.max.bytes.per.second
    remote.log.manager.copy.quota.window.num remote.log.manager.copy.quota.window.size.seconds
    remote.log.manager.expiration.thread.pool.size remote.log.manager.fetch.max.bytes.per.second
    remote.log.manager.fetch.quota.window.num remote.log.manager.fetch.quota.window.size.seconds
    remote.log.manager.follower.thread.pool.size remote.log.manager.task.interval.ms
    remote.log.manager.task.retry.backoff.max.ms remote.log.manager.task.retry.backoff.ms
    remote.log.manager.task.retry.jitter remote.log.manager.thread.pool.size
    remote.log.metadata.custom.metadata.max.bytes remote.log.metadata.manager.class.name
    remote.log.metadata.manager.class.path remote.log.metadata.manager.impl.prefix
    remote.log.metadata.manager.listener.name remote.log.reader.max.pending.tasks
    remote.log.reader.threads remote.log.storage.manager.class.name
    remote.log.storage.manager.class.path remote.log.storage.manager.impl.prefix
    remote.log.storage.system.enable replica.fetch.backoff.ms replica.fetch.min.bytes
    replica.high.watermark.checkpoint.interval.ms
    replica.socket.receive.buffer.bytes replica.socket.timeout.ms replication.quota.window.num
    replication.quota.window.size.seconds request.timeout.ms server.max.startup.time.ms
    share.coordinator.append.linger.ms share.coordinator.cached.buffer.max.bytes
    share.coordinator.cold.partition.snapshot.interval.ms share.coordinator.load.buffer.size
    share.coordinator.state.topic.compression.codec
    share.coordinator.threads share.coordinator.write.timeout.ms
    share.fetch.purgatory.purge.interval.requests socket.connection.setup.timeout.max.ms
    socket.connection.setup.timeout.ms socket.listen.backlog.size socket.receive.buffer.bytes
    socket.send.buffer.bytes telemetry.max.bytes
    transaction.abort.timed.out.transaction.cleanup.interval.ms
    transaction.remove.expired.transaction.cleanup.interval.ms
    transaction.state.log.load.buffer.size transaction.two.phase.commit.enable
    unclean.leader.election.interval.ms unstable.api.versions.enable
    unstable.feature.versions.enable";

#[test]
fn no_setting_with_a_row_is_listed_as_ignored() {
    for name in names().filter(|name| !is_security(name)) {
        assert!(super::broker_setting(name).is_none(), "{name}");
    }
}
