use super::*;
use crate::batch::Codec;

pub(super) fn parsed(lines: &str) -> Settings {
    properties::parse(lines.as_bytes()).unwrap()
}

pub(super) fn broker(lines: &str) -> BrokerConfig {
    BrokerConfig::new(&parsed(lines)).unwrap().0
}

pub(super) fn notices(lines: &str) -> String {
    BrokerConfig::new(&parsed(lines)).unwrap().1.join("\n")
}

/// Returns the whole refusal.
pub(super) fn assert_refused(lines: &str, cause: &str) -> String {
    let refusal = BrokerConfig::new(&parsed(lines)).unwrap_err().0;
    assert!(refusal.contains(cause), "{lines}: {refusal}");
    refusal
}

#[test]
fn every_default_passes_its_own_check() {
    let of_brokers = broker::BROKER_SETTINGS.values();
    for setting in of_brokers.chain(topic::TOPIC_SETTINGS) {
        let checked = setting.default.map(|text| setting.check(text).unwrap());
        assert_eq!(checked.as_deref(), setting.default, "{}", setting.name);
    }
    let config = BrokerConfig::default();
    assert_eq!(config.node_id, 0);
    assert_eq!(config.data_dir.to_str(), Some("./data"));
    assert_eq!(config.listeners[0].advertised.to_string(), "127.0.0.1:9092");
    assert_eq!(config.memory_bytes_per_core(4), 1 << 30);
    let topic = TopicConfig::default();
    assert_eq!(topic.segment_bytes, 1 << 30);
    assert_eq!(topic.retention_ms, 604_800_000);
    assert!(topic.delete && !topic.compact && topic.compression.is_none());
}

#[test]
fn a_topic_setting_beats_milliseconds_which_beat_minutes_and_hours() {
    let retention = |own, given: &[&str]| {
        TopicConfig::resolve(&parsed(own), &broker(&given.join("\n")).given).retention_ms
    };
    let all = [
        "log.retention.hours=2",
        "log.retention.minutes=3",
        "log.retention.ms=4",
    ];
    assert_eq!(retention("", &all[..1]), 7_200_000);
    assert_eq!(retention("", &all[..2]), 180_000);
    assert_eq!(retention("", &all), 4);
    assert_eq!(retention("retention.ms=5", &all), 5);
    assert_eq!(retention("", &["log.retention.hours=-1"]), -1);
    let own = parsed("cleanup.policy=compact,delete\ncompression.type=uncompressed");
    let topic = TopicConfig::resolve(&own, &Settings::new());
    assert!(topic.compact && topic.delete && topic.compression == Some(Codec::None));
}

#[test]
fn bad_values_are_refused_with_their_cause() {
    assert_refused("log.segment.bytes=100000", "Value must be at least 1048576");
    assert_refused("num.partitions=3000000000", "Not a number of type INT");
    assert_refused(
        "log.cleaner.min.cleanable.ratio=NaN",
        "Not a number of type DOUBLE",
    );
    assert_refused("log.cleaner.min.cleanable.ratio=1.5", "no more than 1");
    assert_refused("log.cleanup.policy=delete,shred", "one of: compact, delete");
    assert_refused("delete.topic.enable=yes", "true or false");
    assert_refused("skidway.memory.bytes=99999999999T", "Not a size");
    assert_refused("skidway.journal.bytes=1K", "at least 1048576");
    assert_refused("skidway.cores=3-1", "Not a list of cores");
    assert_refused("skidway.admin.listener=9644", "HOST:PORT");
    assert_refused("log.dirs=/a,/b", "exactly one data directory");
    assert_refused("listeners=PLAINTEXT://::1", "brackets");
    assert_refused("listeners=PLAINTEXT://:1,plaintext://:2", "different name");
    assert_refused("listeners=INSIDE://:1", "add INSIDE:PLAINTEXT");
    assert_refused(
        "authorizer.class.name=com.example.Own",
        "StandardAuthorizer",
    );
    assert_refused("super.users=User:a,User:b", "User:NAME;User:NAME");
    assert_refused("listeners=CONTROLLER://:1", "for clients");
    assert_refused("advertised.listeners=PLAINTEXT://0.0.0.0:1", "wildcard");
    assert_refused(
        "advertised.listeners=OTHER://a:1",
        "No listener has this name",
    );
    assert_refused("remote.log.storage.system.enable=true", "no tiered storage");
    assert_refused("log.retension.ms=1", "did you mean log.retention.ms?");
    assert_refused("cores=1", "did you mean skidway.cores?");
    assert_refused("a\x1b[2Jb=1", "a\\u{1b}[2Jb");
}

#[test]
fn security_settings_stop_start_up_without_showing_their_values() {
    for name in [
        "ssl.engine.factory.class",
        "ssl.trustmanager.algorithm",
        "principal.builder.class",
        "listener.name.plaintext.plain.sasl.server.callback.handler.class",
        "listener.name.plaintxt.plain.sasl.jaas.config",
        "confluent.authorizer.access.rule.providers",
    ] {
        let refusal = assert_refused(&format!("{name}=hunter2"), "security");
        assert!(refusal.starts_with(name) && !refusal.contains("hunter2"));
    }
    broker("authorizer.class.name=\nsecurity.inter.broker.protocol=PLAINTEXT");
}

#[test]
fn followers_use_the_listener_with_the_protocol_that_is_asked_for() {
    let lines = "controller.quorum.voters=0@a:9093,1@b:9093
        listeners=PLAINTEXT://a:1,SSL://a:2
        security.inter.broker.protocol=";
    let given = |protocol| format!("{lines}{protocol}");
    assert_eq!(broker(&given("")).replication_listener().name, "PLAINTEXT");
    assert_eq!(broker(&given("ssl")).replication_listener().name, "SSL");
    assert_refused(&given("SASL_SSL"), "security.inter.broker.protocol");
}

#[test]
fn tls_settings_without_a_tls_listener_get_a_notice() {
    let notices = |name| notices(&format!("ssl.client.auth=required\nlisteners={name}://:1"));
    assert!(notices("PLAINTEXT").contains("ssl.* settings have no effect"));
    assert!(notices("SASL_SSL").contains("listener.name.sasl_ssl.ssl.client.auth"));
    assert!(notices("SSL").is_empty());
}

#[test]
fn settings_without_effect_share_one_notice() {
    let lines = "num.io.threads=8\nzookeeper.connect=a:2181\nlog.local.retention.ms=1\nbroker.id=1";
    assert_eq!(broker(lines).node_id, 1);
    let names = "log.local.retention.ms, num.io.threads, zookeeper.connect";
    let notice = format!("these settings have no effect in Skidway: {names}");
    assert_eq!(notices(lines), notice);
}

#[test]
fn our_own_settings_take_sizes_and_ranges() {
    let config = broker("skidway.memory.bytes=512M\nskidway.cores=6, 0-2,1");
    assert_eq!(config.memory_bytes_per_core(2), 256 << 20);
    assert_eq!(config.cores, Some(vec![0, 1, 2, 6]));
}

#[test]
fn each_listener_has_its_own_advertised_address() {
    let lines = "
        listeners=inside://::1:0, OUTSIDE://0.0.0.0:9094, PLAINTEXT://:9092, CONTROLLER://:9093
        advertised.listeners=OUTSIDE://broker.example:19094,CONTROLLER://localhost:9093
        listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,SSL:SSL";
    let mut listeners = broker(lines).listeners;
    listeners[0].set_bound_port(4000);
    listeners[1].set_bound_port(9094);
    assert_eq!(listeners.len(), 3);
    assert_eq!(listeners[0].name, "INSIDE");
    assert_eq!(listeners[0].advertised.host, "::1");
    assert_eq!(listeners[0].advertised.to_string(), "[::1]:4000");
    assert_eq!(listeners[1].advertised.to_string(), "broker.example:19094");
    assert!(listeners[2].bind.host.is_empty() && !listeners[2].advertised.host.is_empty());
}

#[test]
fn only_variables_that_spell_a_setting_are_read() {
    let read =
        |names: &[&str]| from_environment(names.iter().map(|name| (name.into(), "1".into())));
    let found = read(&[
        "SKIDWAY_NUM_PARTITIONS",
        "SKIDWAY_CORES",
        "SKIDWAY_NUM_IO_THREADS",
        "SKIDWAY_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_SASL_JAAS_CONFIG",
        "SKIDWAY_BIN",
        "SKIDWAY_CONTEXT",
        "SKIDWAY_COMMAND_CONFIG",
        "SKIDWAY_BOOTSTRAP_SERVER",
        "SKIDWAY_PORT",
        "SKIDWAY_SERVICE_HOST",
        "SKIDWAY_CORPUS",
        "KAFKA_NODE_ID",
    ]);
    let names: Vec<_> = found.unwrap().into_keys().collect();
    let per_listener = "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config";
    assert_eq!(
        names,
        [
            per_listener,
            "num.io.threads",
            "num.partitions",
            "skidway.cores"
        ]
    );
    let misspelt = read(&["SKIDWAY_LOG_RETENTON_MS"]).unwrap_err().0;
    assert!(
        misspelt.ends_with("did you mean SKIDWAY_LOG_RETENTION_MS?"),
        "{misspelt}"
    );
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = settings(&[
        ("a", "1"),
        ("b", "x,y"),
        ("c d", "é😀\\"),
        ("e", ""),
        ("f", "g=h:i"),
    ]);
    let untidy = "\u{feff}a = 0\r\n# no\\\r\n  ! nor\r\n\r\n\ta : 1  \rb x,\\\r\n     y\n\
                  c\\ d=é\\ud83d\\ude00\\\\\ne\nf=g=h\\:i\\";
    assert_eq!(properties::parse(untidy.as_bytes()), Ok(clean.clone()));
    let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(properties::parse(&utf16), Ok(clean));
    assert_eq!(properties::parse(b"a=\xe9"), Ok(settings(&[("a", "é")])));
    assert!(
        properties::parse(b"a=1\r\nb=C:\\users")
            .unwrap_err()
            .0
            .starts_with("line 2")
    );
}

#[test]
fn synonyms_run_from_the_strongest_source_to_the_default() {
    let layers = BrokerLayers {
        node: &Settings::new(),
        cluster: &settings(&[("log.retention.ms", "2")]),
        start_up: &settings(&[("log.retention.minutes", "3")]),
    };
    let described = layers.describe_topic(&settings(&[("retention.ms", "1")]));
    let retention = described
        .iter()
        .find(|found| found.setting.name == "retention.ms")
        .unwrap();
    let synonyms = retention.synonyms.iter();
    let synonyms: Vec<_> = synonyms
        .map(|found| (found.name, &*found.value, found.source))
        .collect();
    let expected = [
        ("retention.ms", "1", Source::Topic),
        ("log.retention.ms", "2", Source::DynamicCluster),
        ("log.retention.minutes", "3", Source::StartUp),
        ("log.retention.hours", "168", Source::Default),
    ];
    assert_eq!(synonyms, expected);
    assert_eq!(layers.describe_cluster().len(), 1);
}
