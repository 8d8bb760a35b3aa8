use super::*;
use crate::config::tests::parsed;
use crate::config::{BrokerConfig, from_environment};

fn variables(lines: &[&str]) -> Vec<(OsString, OsString)> {
    let pairs = lines.iter().map(|line| line.split_once('=').unwrap());
    Vec::from_iter(pairs.map(|(name, value)| (name.into(), value.into())))
}

fn read_beside(file: &str, lines: &[&str], secrets: &Path) -> Result<(Settings, String)> {
    let mut settings = parsed(file);
    let warnings = add_variables(&mut settings, variables(lines), secrets)?;
    add_defaults(&mut settings, "");
    Ok((settings, warnings.join("\n")))
}

fn read(lines: &[&str]) -> (Settings, String) {
    read_beside("", lines, Path::new(SECRETS)).unwrap()
}

fn config(lines: &[&str]) -> BrokerConfig {
    BrokerConfig::new(&read(lines).0).unwrap().0
}

fn addresses(config: &BrokerConfig) -> Vec<String> {
    let listeners = config.listeners.iter();
    Vec::from_iter(listeners.map(|it| format!("{} as {}", it.bind, it.advertised)))
}

#[test]
fn without_variables_it_is_node_one_at_localhost() {
    let config = config(&["CLUSTER_ID=", "KAFKA_LISTENERS="]);
    assert_eq!(addresses(&config), [":9092 as localhost:9092"]);
    assert_eq!((config.node_id.0, config.cluster_id), (1, None));
    assert_eq!(config.data_dir, Path::new(volumes::VOLUME));
}

#[test]
fn advertised_listeners_alone_are_bound_on_every_interface() {
    let config = config(&[
        "KAFKA_ADVERTISED_LISTENERS=IN://kafka:19092, PLAINTEXT://[::1]:29092",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=IN:PLAINTEXT",
        "KAFKA_BROKER_ID=7",
        "KAFKA_LOG_DIR=/data",
    ]);
    let expected = [":19092 as kafka:19092", ":29092 as [::1]:29092"];
    assert_eq!(addresses(&config), expected);
    assert_eq!(config.node_id, 7);
    assert_eq!(config.data_dir, Path::new("/data"));
}

#[test]
fn the_only_voter_founds_a_cluster_if_it_is_to_have_several_replicas() {
    for (replicas, is_clustered) in [(1, false), (3, true)] {
        let factor = format!("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR={replicas}");
        let config = config(&["KAFKA_CONTROLLER_QUORUM_VOTERS=1@kafka:9093", &factor]);
        assert_eq!(config.is_clustered(), is_clustered);
    }
}

#[test]
fn variables_win_over_the_file_and_are_read_as_its_lines() {
    let lines = [
        "KAFKA_NUM_PARTITIONS=3",
        "KAFKA_SKIDWAY_CORES=0",
        "KAFKA_LISTENER_NAME_A__B_SCRAM___SHA___256_SASL_JAAS_CONFIG=Module required \\\r\n  a=\"b\";\n",
        "KAFKA_SSL_KEYSTORE_KEY=-----BEGIN-----\nabc\n-----END-----\n",
    ];
    let file = "num.partitions=2\nbroker.rack=a";
    let (settings, _) = read_beside(file, &lines, Path::new(SECRETS)).unwrap();
    for (name, value) in [
        ("num.partitions", "3"),
        ("broker.rack", "a"),
        ("skidway.cores", "0"),
        (
            "listener.name.a_b.scram-sha-256.sasl.jaas.config",
            "Module required a=\"b\";",
        ),
        ("ssl.keystore.key", "-----BEGIN-----\nabc\n-----END-----"),
    ] {
        assert_eq!(settings[name], value);
    }
}

#[test]
fn what_is_no_setting_changes_nothing() {
    let of_services = [
        "PORT=tcp://10.0.0.1:9092",
        "SERVICE_HOST=10.0.0.1",
        "SERVICE_PORT_CLIENT=9092",
        "ACL_SERVICE_PORT=80",
        "SSL_CLIENT_PORT_9093_TCP_ADDR=10.0.0.2",
        "LISTENER_NAME_A_PORT_53_UDP=udp://10.0.0.3:53",
    ];
    for words in of_services {
        assert_eq!(read(&[&format!("KAFKA_{words}")]), read(&[]), "{words}");
        let ours = from_environment(variables(&[&format!("SKIDWAY_{words}")]));
        assert_eq!(ours, Ok(Settings::new()), "{words}");
    }
    for (line, hint) in [
        ("KAFKA_HEAP_OPTS=-Xmx1G", ""),
        ("KAFKA_JMX_PORT=9101", ""),
        ("KAFKA_CLUSTER_ID=not an id", ""),
        ("KAFKA_CFG_NODE_ID=0", ""),
        ("KAFKA_LOG4J_LOGGERS=kafka.authorizer.logger=INFO", ""),
        ("KAFKA_RETENTION_MS=1", "mean KAFKA_LOG_RETENTION_MS?"),
        (
            "KAFKA_AUTO_CREATE_TOPICS_ENABLED=false",
            "mean KAFKA_AUTO_CREATE_TOPICS_ENABLE?",
        ),
    ] {
        let (settings, warnings) = read(&[line]);
        assert_eq!(settings, read(&[]).0);
        let variable = line.split('=').next().unwrap();
        assert!(
            warnings.contains(variable) && warnings.contains(hint),
            "{warnings}"
        );
    }
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    for (line, cause) in [
        ("KAFKA_PROCESS_ROLES=controller", "no separate controllers"),
        ("KAFKA_PRINCIPAL_BUILDER_CLASS=Mine", "principal.builder"),
        ("KAFKA_SSL_CLIENT_AUTHENTICATION=REQUIRED", "security"),
        ("KAFKA_AUTHORISER_CLASS_NAME=a", "authorizer.class.name"),
        ("KAFKA_NUM_PARTITIONS=many", "num.partitions"),
        ("KAFKA_SKIDWAY_CORE=0", "skidway.cores"),
        ("CLUSTER_ID=my cluster", "CLUSTER_ID"),
    ] {
        let refusal = BrokerConfig::new(&read(&[line]).0).unwrap_err().0;
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn stores_and_their_passwords_come_from_the_secrets() {
    let secrets = tempfile::tempdir().unwrap();
    std::fs::write(secrets.path().join("word"), "\u{feff}hunter2\r\n").unwrap();
    let read = |lines: &[&str]| {
        let lines = [&["KAFKA_ADVERTISED_LISTENERS=SSL://a:1"], lines].concat();
        read_beside("", &lines, secrets.path())
    };
    let (settings, warnings) = read(&[
        "KAFKA_SSL_KEYSTORE_FILENAME=a.jks",
        "KAFKA_SSL_KEY_CREDENTIALS=word",
        "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=missing",
    ])
    .unwrap();
    let location = Path::new(&settings["ssl.keystore.location"]);
    assert_eq!(location, secrets.path().join("a.jks"));
    assert_eq!(
        (&*settings["ssl.key.password"], &*warnings),
        ("hunter2", "")
    );

    let lines = [
        "KAFKA_SSL_CLIENT_AUTH=required",
        "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=hunter2",
    ];
    let error = format!("{:#}", read(&lines).unwrap_err());
    assert!(error.starts_with("KAFKA_SSL_TRUSTSTORE_CREDENTIALS must name a file"));
    assert!(!error.contains("hunter2"));
}

#[test]
fn a_secured_cluster_goes_without_a_secret_only_where_kafka_is_as_open() {
    let acls =
        "KAFKA_AUTHORIZER_CLASS_NAME=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    for (between_brokers, controller, more, starts) in [
        ("PLAINTEXT", "PLAINTEXT", "A=", true),
        ("SSL", "PLAINTEXT", "KAFKA_SSL_CLIENT_AUTH=required", true),
        ("SASL_PLAINTEXT", "PLAINTEXT", acls, true),
        ("SASL_SSL", "SASL_SSL", acls, true),
        ("PLAINTEXT", "PLAINTEXT", acls, false),
        ("PLAINTEXT", "SASL_PLAINTEXT", "A=", false),
        ("SASL_SSL", "SSL", "A=", false),
        (
            "SSL",
            "PLAINTEXT",
            "KAFKA_SKIDWAY_CLUSTER_TRUST=secret",
            false,
        ),
    ] {
        let map = format!("IN:{between_brokers},OUT:SASL_SSL,CONTROLLER:{controller}");
        let (settings, _) = read(&[
            "KAFKA_LISTENERS=IN://:1,OUT://:2,CONTROLLER://:3",
            "KAFKA_CONTROLLER_QUORUM_VOTERS=1@a:3,2@b:3,3@c:3",
            &format!("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP={map}"),
            more,
        ]);
        match BrokerConfig::new(&settings) {
            Ok(_) => assert!(starts, "{map} {more}"),
            Err(refusal) => assert!(!starts && refusal.0.contains("secret.file"), "{refusal}"),
        }
    }
}
