use super::*;
use crate::batch::Codec;
use crate::ids::NodeId;

fn broker(pairs: &[(&str, &str)]) -> BrokerConfig {
    BrokerConfig::new(&settings(pairs)).unwrap().0
}

fn refusal(pairs: &[(&str, &str)]) -> String {
    BrokerConfig::new(&settings(pairs)).unwrap_err().0
}

#[test]
fn every_default_passes_its_own_check() {
    for setting in broker::BROKER_SETTINGS
        .values()
        .chain(topic::TOPIC_SETTINGS)
    {
        if let Some(default) = setting.default {
            assert_eq!(
                setting.check(default).as_deref(),
                Ok(default),
                "{}",
                setting.name
            );
        }
    }
    let config = BrokerConfig::default();
    assert_eq!(
        (config.node_id, config.data_dir.to_str()),
        (NodeId(0), Some("./data"))
    );
    assert_eq!(config.listeners[0].advertised.to_string(), "127.0.0.1:9092");
    assert_eq!(config.memory_bytes_per_core(4), 1 << 30);
    let topic = TopicConfig::default();
    assert_eq!(
        (topic.segment_bytes, topic.retention_ms),
        (1 << 30, 604_800_000)
    );
    assert!(topic.delete && !topic.compact && topic.compression.is_none());
}

#[test]
fn a_topic_setting_beats_milliseconds_which_beat_minutes_and_hours() {
    let retention = |own: &[(&str, &str)], given: &[(&str, &str)]| {
        TopicConfig::resolve(&settings(own), &broker(given).given).retention_ms
    };
    let all = [
        ("log.retention.hours", "2"),
        ("log.retention.minutes", "3"),
        ("log.retention.ms", "4"),
    ];
    assert_eq!(retention(&[], &all[..1]), 7_200_000);
    assert_eq!(retention(&[], &all[..2]), 180_000);
    assert_eq!(retention(&[], &all), 4);
    assert_eq!(retention(&[("retention.ms", "5")], &all), 5);
    assert_eq!(retention(&[], &[("log.retention.hours", "-1")]), -1);
    let own = settings(&[
        ("cleanup.policy", "compact,delete"),
        ("compression.type", "uncompressed"),
    ]);
    let topic = TopicConfig::resolve(&own, &Settings::new());
    assert!(topic.compact && topic.delete && topic.compression == Some(Codec::None));
}

#[test]
fn bad_values_are_refused_with_their_cause() {
    for (name, value, cause) in [
        (
            "log.segment.bytes",
            "100000",
            "Value must be at least 1048576",
        ),
        ("num.partitions", "3000000000", "Not a number of type INT"),
        (
            "log.cleaner.min.cleanable.ratio",
            "NaN",
            "Not a number of type DOUBLE",
        ),
        ("log.cleaner.min.cleanable.ratio", "1.5", "no more than 1"),
        (
            "log.cleanup.policy",
            "delete,shred",
            "one of: compact, delete",
        ),
        ("delete.topic.enable", "yes", "true or false"),
        ("skidway.memory.bytes", "99999999999T", "Not a size"),
        ("skidway.journal.bytes", "1K", "at least 1048576"),
        ("skidway.cores", "3-1", "Not a list of cores"),
        ("skidway.admin.listener", "9644", "HOST:PORT"),
        ("log.dirs", "/a,/b", "exactly one data directory"),
        ("listeners", "PLAINTEXT://::1", "brackets"),
        (
            "listeners",
            "PLAINTEXT://:1,plaintext://:2",
            "different name",
        ),
        ("listeners", "INSIDE://:1", "add INSIDE:PLAINTEXT"),
        (
            "authorizer.class.name",
            "com.example.Own",
            "StandardAuthorizer",
        ),
        ("super.users", "User:a,User:b", "User:NAME;User:NAME"),
        ("listeners", "CONTROLLER://:1", "for clients"),
        ("advertised.listeners", "PLAINTEXT://0.0.0.0:1", "wildcard"),
        (
            "advertised.listeners",
            "OTHER://a:1",
            "No listener has this name",
        ),
        (
            "remote.log.storage.system.enable",
            "true",
            "no tiered storage",
        ),
        ("log.retension.ms", "1", "did you mean log.retention.ms?"),
        ("cores", "1", "did you mean skidway.cores?"),
        ("a\x1b[2Jb", "1", "a\\u{1b}[2Jb"),
    ] {
        let message = refusal(&[(name, value)]);
        assert!(message.contains(cause), "{name}={value}: {message}");
    }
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
        let message = refusal(&[(name, "hunter2")]);
        assert!(
            message.starts_with(name) && message.contains("security"),
            "{message}"
        );
        assert!(!message.contains("hunter2"));
    }
    broker(&[
        ("authorizer.class.name", ""),
        ("security.inter.broker.protocol", "PLAINTEXT"),
    ]);
}

#[test]
fn followers_use_the_listener_with_the_protocol_that_is_asked_for() {
    let given = |protocol| {
        [
            ("controller.quorum.voters", "0@a:9093,1@b:9093"),
            ("listeners", "PLAINTEXT://a:1,SSL://a:2"),
            ("security.inter.broker.protocol", protocol),
        ]
    };
    assert_eq!(broker(&given("")).replication_listener().name, "PLAINTEXT");
    assert_eq!(broker(&given("ssl")).replication_listener().name, "SSL");
    assert!(refusal(&given("SASL_SSL")).contains("security.inter.broker.protocol"));
}

#[test]
fn tls_settings_without_a_tls_listener_get_a_notice() {
    let notices = |listeners| {
        let given = [("ssl.client.auth", "required"), ("listeners", listeners)];
        BrokerConfig::new(&settings(&given)).unwrap().1
    };
    assert!(notices("PLAINTEXT://:1")[0].contains("ssl.* settings have no effect"));
    assert!(notices("SASL_SSL://:1")[0].contains("listener.name.sasl_ssl.ssl.client.auth"));
    assert!(notices("SSL://:1").is_empty());
}

#[test]
fn settings_without_effect_share_one_notice() {
    let given = [
        ("num.io.threads", "8"),
        ("zookeeper.connect", "a:2181"),
        ("log.preallocate", "true"),
        ("broker.id", "1"),
    ];
    let (config, notices) = BrokerConfig::new(&settings(&given)).unwrap();
    assert_eq!(config.node_id, 1);
    assert_eq!(notices.len(), 1);
    assert!(notices[0].ends_with(": log.preallocate, num.io.threads, zookeeper.connect"));
}

#[test]
fn our_own_settings_take_sizes_and_ranges() {
    let config = broker(&[
        ("skidway.memory.bytes", "512M"),
        ("skidway.cores", "6, 0-2,1"),
    ]);
    assert_eq!(config.memory_bytes_per_core(2), 256 << 20);
    assert_eq!(config.cores, Some(vec![0, 1, 2, 6]));
}

#[test]
fn each_listener_has_its_own_advertised_address() {
    let mut listeners = broker(&[
        (
            "listeners",
            "inside://::1:0, OUTSIDE://0.0.0.0:9094, PLAINTEXT://:9092, CONTROLLER://:9093",
        ),
        (
            "advertised.listeners",
            "OUTSIDE://broker.example:19094,CONTROLLER://localhost:9093",
        ),
        (
            "listener.security.protocol.map",
            "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,SSL:SSL",
        ),
    ])
    .listeners;
    listeners[0].set_bound_port(4000);
    listeners[1].set_bound_port(9094);
    assert_eq!(listeners.len(), 3);
    assert_eq!(
        (&*listeners[0].name, &*listeners[0].advertised.host),
        ("INSIDE", "::1")
    );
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
