//! Names that Kafka does not know either. It passes over them all. So does Skidway, unless one
//! looks meant to keep records or to keep someone out.

use super::setting::{ConfigError, excerpt, nearest};
use super::{CLUSTER_ID, Settings, broker, broker_setting, connections, foreign, security, topic};

/// Clients' settings that are within a typing error or two of a broker's.
const OF_CLIENTS: &[&str] = &["fetch.min.bytes", "sasl.mechanism", "sasl.mechanisms"];

/// Topics' settings that decide when records go. In a broker's file they need another name.
const OF_DELETION: &[&str] = &[
    "cleanup.policy",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.hours",
    "retention.minutes",
    "retention.ms",
];

/// How the parts of a name begin that restricts who gets in, or what the disk reveals.
const OF_ACCESS: &[&str] = &[
    ".acl.",
    ".acls.",
    ".authenticat",
    ".authoriz",
    ".crl.",
    ".enable.sasl.",
    ".encryption.",
    ".ip.filter",
    ".ocsp.",
    ".rbac.",
    ".revocation.",
    ".ssl.client.",
];

/// Parts of vendors' brokers that Skidway has none of, and whose doors therefore stay shut.
const OF_OTHER_SERVICES: &[&str] = &[
    "confluent.balancer.",
    "confluent.http.",
    "confluent.license.",
    "confluent.metadata.",
    "confluent.metrics.",
    "confluent.security.event.",
    "confluent.telemetry.",
    "consumer.",
    "cruise.control.",
    "kafka.rest.",
    "log4j.",
    "producer.",
    "schema.registry.",
    "zookeeper.",
];

pub(super) fn is_unknown(name: &str, value: &str) -> bool {
    security::per_listener(name).is_none()
        && connections::per_listener(name).is_none()
        && foreign::classify(name, value) == foreign::Foreign::Unknown
}

/// The setting of Kafka's that an unknown name was probably meant to be.
pub(super) fn likely_meaning(name: &str) -> Option<String> {
    let (right, _) = meant_by(name, &respelt(name))?;
    (!OF_CLIENTS.contains(&name) && !right.starts_with("skidway.")).then_some(right)
}

/// How the name is to appear in the notice, if the broker may start without it.
pub(super) fn check(name: &str, value: &str, all: &Settings) -> Result<String, ConfigError> {
    let shown = excerpt(name);
    // Java takes these for names, and their authors for comments.
    if name.starts_with(';') || name.starts_with("//") || OF_CLIENTS.contains(&name) {
        return Ok(shown);
    }
    let spelt = respelt(name);
    if let Some((right, matters)) = meant_by(name, &spelt) {
        return match matters && all.get(&right).is_none_or(|given| given != value) {
            true => Err(ConfigError(format!(
                "unknown setting {shown}; did you mean {right}?"
            ))),
            false => Ok(format!("{shown} (did you mean {right}?)")),
        };
    }
    if name.contains(char::is_control) {
        return Err(ConfigError(format!(
            "unknown setting {shown}, which is not even text"
        )));
    }
    if restricts_access(name, value) {
        return Err(foreign::unsupported_security(name));
    }
    Ok(shown)
}

/// Whether it looks meant to keep someone out.
pub(super) fn restricts_access(name: &str, value: &str) -> bool {
    let is_off = ["", "false", "none"].contains(&value.to_lowercase().as_str());
    let dotted = format!(".{}.", respelt(name));
    !is_off
        && OF_ACCESS.iter().any(|part| dotted.contains(part))
        && !OF_OTHER_SERVICES.iter().any(|it| name.starts_with(it))
}

/// The setting that was likely meant, and whether its absence changes anything.
fn meant_by(name: &str, spelt: &str) -> Option<(String, bool)> {
    let ours = || broker::known_names().filter(|name| name.starts_with("skidway."));
    if spelt.starts_with("skidway.") {
        return Some((nearest(spelt, ours())?.1.into(), true));
    }
    if let Some(right) = ours().find(|ours| ours.strip_prefix("skidway.") == Some(name)) {
        // Many of Kafka's files have a `cluster.id`, which Kafka passes over too.
        return Some((right.into(), right != CLUSTER_ID));
    }
    if let Some(synonym) = topic::topic_setting(name).ok().and_then(|row| row.synonym) {
        return Some((synonym.into(), OF_DELETION.contains(&name)));
    }
    if OF_DELETION.contains(&name) {
        return Some((format!("log.{name}"), true));
    }
    if let Some(right) = security::meant_by(name) {
        return Some((right, true));
    }
    let right = match misspelling_of(spelt, broker::known_names()) {
        None if spelt.starts_with("log.retention.") => "log.retention.hours",
        found => found?,
    };
    let has_effect = broker_setting(right).is_some_and(|row| row.has_effect);
    Some((right.into(), has_effect || foreign::is_security(right)))
}

/// Undoes what a container's variable, a flag or a stray mark has made of a name.
fn respelt(name: &str) -> String {
    let name = excerpt(name).to_lowercase();
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join(".");
    let bare = ["kafka.cfg.", "kafka."].map(|prefix| name.strip_prefix(prefix));
    let bare = bare.into_iter().flatten().next();
    let known = bare.filter(|bare| broker_setting(bare).is_some());
    known.unwrap_or(&name).into()
}

/// The name that `wrong` misses by a typing error, or a long one by two.
pub fn misspelling_of<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (edits, right) = nearest(wrong, names)?;
    (edits <= 1 || edits == 2 && right.len() >= 10).then_some(right)
}

#[cfg(test)]
mod tests {
    use crate::config::tests::{assert_refused, broker, notices};

    #[test]
    fn what_images_and_tutorials_leave_in_a_file_gets_a_notice() {
        for line in "jmx.port=9101 jmx.hostname=localhost heap.opts=-Xmx1G opts=-Da version=4.1 \
            port=tcp://10.0.0.1:9092 service.host=10.0.0.1 host.name=a advertised.host.name=a \
            advertised.port=1 log4j.loggers=kafka.authorizer.logger=INFO cluster.id=a create.topics=a:1:1 \
            log.cleanup.interval.mins=1 confluent.support.metrics.enable=false \
            confluent.metrics.reporter.ssl.truststore.location=a confluent.balancer.enable=true \
            confluent.license.topic.replication.factor=1 kafka.rest.authentication.method=BASIC \
            confluent.authorizer.access.rule.providers= ssl.keystore.filename=a ssl.key.credentials=a \
            ssl.truststore.credentials=a ssl.secure.random.implementation=SHA1PRNG \
            ssl.keymanager.algorithm=SunX509 ssl.trustmanager.algorithm=PKIX sasl.mechanism=PLAIN \
            sasl.kerberos.service.name=kafka sasl.jaas.config=a security.protocol=SSL \
            listener.name.internal.plain.sasl.jaas.config=a delegation.token.max.lifetime.ms=1 \
            listener.name.plaintext.oauthbearer.sasl.server.callback.handler.class=a \
            max.request.size=1 max.message.bytes=1 fetch.min.bytes=1 max.partition.fetch.bytes=1 \
            acks=all group.id=a bootstrap.servers=a:1 producer.ssl.client.auth=required \
            cruise.control.metrics.topic=a num.io.thread=1 ;log.dirs=/old //log.dirs=/old"
            .split_whitespace()
        {
            assert!(notices(line).contains(line.split('=').next().unwrap()), "{line}");
        }
    }

    #[test]
    fn a_name_that_was_meant_to_keep_records_or_shut_a_door_is_refused() {
        for (lines, cause) in [
            ("log.retention.days=30", "mean log.retention.hours?"),
            ("cleanup.policy=compact", "mean log.cleanup.policy?"),
            ("KAFKA_LOG_DIRS=/a", "mean log.dirs?"),
            ("a=1\n\u{feff}log.dirs=/a", "mean log.dirs?"),
            ("min.insync.replica=2", "mean min.insync.replicas?"),
            ("authorizer.class=a", "security setting"),
            ("authoriser.class.name=a", "mean authorizer.class.name?"),
            ("skidway.memory=1G", "did you mean skidway."),
            ("ssl.client.authentication=REQUIRED", "security setting"),
            ("ssl.crl.location=a", "security setting"),
            ("kafka_enable_authorization=true", "security setting"),
            ("log.retention.hours=1\nlog.retension.hours=2", "did you"),
        ] {
            assert_refused(lines, cause);
        }
        broker("log.retention.hours=1\nlog.retension.hours=1");
    }
}
