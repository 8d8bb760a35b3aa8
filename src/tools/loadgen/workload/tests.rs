use super::*;

#[test]
fn every_file_in_bench_is_built_in_and_valid() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("bench");
    let paths = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths
        .filter(|path| path.extension() == Some("toml".as_ref()))
        .collect();
    assert_eq!(files.len(), BUILT_IN.len());
    for file in files {
        let workload = Workload::load(&file).unwrap();
        workload.validate(1).unwrap();
        assert_eq!(Workload::load(workload.name.as_ref()).unwrap(), workload);
        let json = serde_json::to_string(&workload).unwrap();
        assert_eq!(serde_json::from_str::<Workload>(&json).unwrap(), workload);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "description = '''\ntwo\nlines'''\nacks = 'all'\nrate = 5000\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let workload = Workload::parse("mine", text).unwrap();
    assert_eq!(
        (workload.acks, workload.rate),
        (Acks::All, Rate::Records(5000.0))
    );
    assert_eq!(Workload::parse("mine", &windows).unwrap(), workload);
}

#[test]
fn mistakes_are_named() {
    for (text, cause) in [
        ("\nproducer = 1", "line 2: unknown field `producer`"),
        ("producers = 0", "producers is 0"),
        ("acks = 2", "0, 1 or all"),
        ("record_size = 8", "16 bytes or more"),
        (
            "record_size = '900TiB'\nbatch_records = 1000000",
            "must not exceed",
        ),
        ("compressibility = nan", "from 0 to 1"),
        ("backlog = '1GiB'", "needs consumers"),
        ("idempotent = true", "acks=all"),
        ("duration = 5", "length of time"),
        (
            "linger = '1ms'\nbatch_records = 16",
            "batch_size and not batch_records",
        ),
        ("payload = 'json'\nkeys = 3", "key_space and not keys"),
        ("payload = 'json'\nrecord_size = 20", "or more for JSON"),
        ("payload = 'json'\npayload_file = 'a'", "choose one"),
        ("key_distribution = 'zipf'", "needs a key_space"),
        ("key_distribution = 'zipf:-1'", "not a distribution"),
        (
            "transaction_interval = '1s'",
            "transactional producer needs acks=all",
        ),
        ("abort_share = 0.5", "needs a transaction_interval"),
        ("rebalance_every = '1s'", "need consumers"),
        ("consumers = 1\npause_backlog = '1GiB'", "needs a rate"),
        (
            "consumers = 1\nbacklog = '1GiB'\nrate = 'sustainable'",
            "neither a backlog",
        ),
        (
            "topics = 2000\npartitions = 1000",
            "topics × partitions is 2,000,000",
        ),
    ] {
        let error = Workload::parse("mine", text).and_then(|workload| workload.validate(1));
        let message = error.unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn groups_are_joined_but_for_the_published_workloads_and_old_results() {
    assert!(
        Workload::parse("mine", "consumers = 1")
            .unwrap()
            .has_members()
    );
    let saved: Workload = serde_json::from_str(r#"{"consumers": 1}"#).unwrap();
    assert!(!saved.has_members());
    for name in ["tail", "backlog", "backlog-busy", "reread", "retention"] {
        let workload = Workload::load(name.as_ref()).unwrap();
        assert!(!workload.has_members() && !workload.accumulates(), "{name}");
    }
}

const OMB_WORKLOAD: &str = "\
# A comment
name: Orders, by key
topics: 3
partitionsPerTopic: 2
keyDistributor: KEY_ROUND_ROBIN
messageSize: 200
useRandomizedPayloads: true
randomBytesRatio: 0.25
randomizedPayloadPoolSize: 50
subscriptionsPerTopic: 2
consumerPerSubscription: 4
producersPerTopic: 5
producerRate: 7000
consumerBacklogSizeGB: 2
backlogDrainRatio: 0.9
testDurationMinutes: 3
";

fn omb_workload(text: &str) -> Result<Workload> {
    omb::read_workload("orders", Path::new("/nowhere"), text.as_bytes())
}

#[test]
fn an_omb_workload_and_its_driver_become_the_same_settings() {
    let mut workload = omb_workload(OMB_WORKLOAD).unwrap();
    let windows = format!("\u{feff}{}", OMB_WORKLOAD.trim_end().replace('\n', "\r\n"));
    assert_eq!(omb_workload(&windows).unwrap(), workload);
    let driver = "\
name: Mine
driverClass: a.KafkaBenchmarkDriver
replicationFactor: 3
topicConfig: |
  min.insync.replicas=2
commonConfig: |
  sasl.jaas.config=secret
producerConfig: |
  acks=1
  linger.ms=10
  batch.size=131072
  compression.type=lz4
consumerConfig: |
  auto.offset.reset=earliest
  max.partition.fetch.bytes=2097152
";
    omb::apply_driver(&mut workload, driver.as_bytes()).unwrap();
    workload.validate(1).unwrap();
    let [unused] = &std::mem::take(&mut workload.not_honoured)[..] else {
        panic!()
    };
    assert!(unused.contains("sasl.jaas.config") && !unused.contains("secret"));
    let same = "
        description = 'Orders, by key'
        topics = 3
        partitions = 2
        key_space = 10000
        key_distribution = 'round-robin'
        record_size = 200
        compressibility = 0.75
        distinct_values = 50
        groups = 2
        consumers = 4
        commit_interval = 0
        producers = 5
        rate = 7000
        pause_backlog = '2GiB'
        drain_share = 0.9
        warmup = '1m'
        duration = '3m'
        replication_factor = 3
        topic_config = { 'min.insync.replicas' = '2' }
        linger = '10ms'
        batch_size = '128KiB'
        compression = 'lz4'
        partition_fetch_size = '2MiB'
    ";
    assert_eq!(workload, Workload::parse("orders", same).unwrap());
}

#[test]
fn what_an_omb_workload_cannot_have_is_named() {
    for (old, new, cause) in [
        ("topics: 3", "topics: 3\nmessageTtl: 5", "messageTtl"),
        ("topics: 3", "topics: many", "topics: invalid type"),
        ("topics: 3", "", "missing field `topics`"),
        ("KEY_ROUND_ROBIN", "ZIPF", "keyDistributor is"),
        ("useRandomizedPayloads: true", "", "needs a payloadFile"),
        (
            "useRandomizedPayloads: true",
            "payloadFile: gone.data",
            "gone.data",
        ),
    ] {
        let said = match omb_workload(&OMB_WORKLOAD.replace(old, new)) {
            Ok(workload) => workload.not_honoured.concat(),
            Err(error) => error.to_string(),
        };
        assert!(said.contains(cause), "{new}: {said}");
    }
}

#[test]
fn an_omb_rate_of_0_is_the_sustainable_one() {
    let workload = omb_workload(&OMB_WORKLOAD.replace("7000", "0")).unwrap();
    assert_eq!(workload.rate, Rate::Sustainable);
}

#[test]
fn enough_generators_take_a_million_topics() {
    let text = "topics = 1000000\npartitions = 1\nconsumers = 4\nlinger = '1ms'";
    let workload = Workload::parse("mine", text).unwrap();
    workload.validate(1600).unwrap();
    workload.validate_load(2, 1600).unwrap();
    let message = workload.validate_load(3, 1600).unwrap_err().to_string();
    assert!(
        message.contains("is 4,000,000, and one generator takes 5,000")
            && message.contains("among 800"),
        "{message}"
    );
}
