use super::*;
use crate::config::{MemoryUse, properties};
use crate::host::ControlGroup;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Eight cores, in a group with these limits.
fn machine(cpus: Option<f64>, memory: Option<u64>) -> Machine {
    Machine {
        cpus: (4..12).collect(),
        group: ControlGroup { cpus, memory },
        installed_memory: 64 * GIB,
        open_files: 1 << 20,
        volume: Some(500 * GIB),
        is_volume_in_memory: false,
    }
}

fn with_memory(limit: u64) -> Machine {
    machine(None, Some(limit))
}

fn with_volume(size: u64) -> Machine {
    let volume = Some(size);
    Machine {
        volume,
        ..machine(None, None)
    }
}

fn config(settings: &str) -> BrokerConfig {
    let settings = properties::parse(settings.replace(' ', "\n").as_bytes()).unwrap();
    BrokerConfig::new(&settings).unwrap().0
}

/// The last is all that would be logged.
fn fit(machine: &Machine, settings: &str) -> Result<(BrokerConfig, Resources, String)> {
    let mut config = config(settings);
    let mut sizing = Sizing::new(machine, &mut config);
    let cpus = sizing.choose_cores()?.cpus;
    let resources = sizing.fit_to(cpus)?;
    let said = [sizing.notices, sizing.warnings].concat().join("\n");
    Ok((config, resources, said))
}

fn cores(machine: &Machine, settings: &str) -> (usize, bool) {
    let cores = Sizing::new(machine, &mut config(settings))
        .choose_cores()
        .unwrap();
    (cores.cpus.len(), cores.are_pinned)
}

#[test]
fn a_large_machine_keeps_every_default() {
    for machine in [machine(None, None), with_memory(64 * GIB)] {
        let (config, resources, said) = fit(&machine, "").unwrap();
        assert_eq!((cores(&machine, ""), &*said), ((8, true), ""));
        assert_eq!(config.memory_bytes_per_core(8) as u64, GIB);
        assert_eq!(
            (config.journal_bytes, config.disk_reserve_bytes),
            (64 * MIB, 256 * MIB)
        );
        assert_eq!(resources.socket_bytes, None);
    }
}

#[test]
fn cores_are_pinned_only_where_the_broker_has_them_to_itself() {
    let under = |quota| cores(&machine(Some(quota), None), "");
    let expected = [
        (1, false),
        (2, false),
        (2, false),
        (8, false),
        (8, true),
        (8, true),
    ];
    assert_eq!([0.5, 1.5, 2.0, 7.5, 8.0, 20.0].map(under), expected);
    let chosen = "skidway.cores=4-6";
    assert_eq!(cores(&machine(Some(0.5), None), chosen), (3, true));
    assert!(
        fit(&machine(Some(0.5), None), chosen)
            .unwrap()
            .2
            .contains("throttled")
    );
}

#[test]
fn little_memory_or_few_files_mean_fewer_cores() {
    let within = |limit| cores(&with_memory(limit * MIB), "").0;
    assert_eq!([64, 128, 512, 2048].map(within), [1, 1, 3, 8]);
    assert_eq!(
        cores(&machine(None, None), "skidway.memory.bytes=128M"),
        (2, false)
    );
    let few_files = |open_files| Machine {
        open_files,
        ..machine(None, None)
    };
    let (_, resources, said) = fit(&few_files(256), "").unwrap();
    assert_eq!((resources.cpus.len(), resources.connections), (2, 129));
    assert!(said.contains("ulimit -n"), "{said}");
    assert!(
        fit(&few_files(60), "")
            .err()
            .unwrap()
            .to_string()
            .contains("ulimit -n")
    );
}

#[test]
fn a_small_box_needs_no_settings() {
    let machine = Machine {
        volume: Some(256 * MIB),
        ..machine(Some(0.5), Some(128 * MIB))
    };
    let (config, resources, said) = fit(&machine, "").unwrap();
    assert_eq!(config.memory_bytes, Some(48 << 20));
    assert_eq!(
        (config.journal_bytes, config.disk_reserve_bytes),
        (6 * MIB, 16 * MIB)
    );
    assert_eq!((config.max_connections, config.max_partitions), (341, 2048));
    assert_eq!(
        (resources.segments, resources.socket_bytes),
        (2048, Some(8 << 20))
    );
    assert!(
        said.contains("max.connections is lowered to 341 to fit the memory"),
        "{said}"
    );
}

#[test]
fn journals_and_reserve_take_a_small_part_of_any_volume_unless_they_are_set() {
    for size in (5..30).map(|power| MIB << power) {
        let (config, ..) = fit(&with_volume(size), "").unwrap();
        assert!(
            8 * config.journal_bytes + config.disk_reserve_bytes <= size / 8,
            "{size}"
        );
    }
    let set = "skidway.journal.bytes=20M skidway.disk.reserve.bytes=50M";
    let (config, ..) = fit(&with_volume(256 * MIB), set).unwrap();
    assert_eq!(
        (config.journal_bytes, config.disk_reserve_bytes),
        (20 * MIB, 50 * MIB)
    );
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    for (machine, settings) in [
        (with_memory(128 * MIB), "skidway.memory.bytes=120M"),
        (machine(None, None), "skidway.memory.bytes=65G"),
        (machine(None, None), "skidway.cores=11-12"),
        (with_memory(128 * MIB), "skidway.cores=4-11"),
        (
            machine(None, None),
            "skidway.memory.bytes=32M skidway.cores=4-11",
        ),
        (with_memory(128 * MIB), "message.max.bytes=20000000"),
        (
            machine(None, None),
            "skidway.memory.bytes=64M message.max.bytes=10000000",
        ),
        (with_memory(128 * MIB), "skidway.max.decompressed.bytes=64M"),
        (with_memory(128 * MIB), "skidway.journal.bytes=64M"),
        (with_memory(128 * MIB), "num.partitions=7000"),
        (with_memory(128 * MIB), "offsets.topic.num.partitions=7000"),
        (with_volume(256 * MIB), "num.partitions=3000"),
        (with_volume(256 * MIB), "skidway.disk.reserve.bytes=256M"),
        (with_volume(256 * MIB), "skidway.journal.bytes=32M"),
    ] {
        let refusal = fit(&machine, settings).err().expect(settings).to_string();
        for setting in settings.split(' ') {
            assert!(
                refusal.contains(setting.split('=').next().unwrap()),
                "{refusal}"
            );
        }
    }
    let refusal = fit(&with_memory(63 * MIB), "").err().unwrap().to_string();
    assert!(refusal.contains("allows 63.00 MiB of memory, and the broker needs 64.00 MiB"));
}

#[test]
fn the_values_of_files_written_for_kafka_work_and_their_largest_batch_fits() {
    let stock = "socket.request.max.bytes=104857600 log.segment.bytes=1073741824 \
        log.cleaner.dedupe.buffer.size=134217728 replica.fetch.max.bytes=104857600 \
        queued.max.request.bytes=1000000000 max.connections=1000 num.partitions=12";
    for (limit, batch) in [
        (64 * MIB, 1_048_588),
        (128 * MIB, 10 * MIB),
        (512 * MIB, 50 * MIB),
        (GIB, 100 * MIB),
        (8 * GIB, 2_000_000_000),
    ] {
        let settings = format!("{stock} message.max.bytes={batch}");
        let (config, resources, _) = fit(&with_memory(limit), &settings).unwrap();
        let pool = config
            .memory_budget(resources.cpus.len())
            .bytes(MemoryUse::Requests);
        assert!(pool as u64 / 4 * 3 >= batch.min(100 * MIB), "{limit}");
        assert_eq!(config.max_connections, 1000);
    }
}

#[test]
fn what_works_only_under_a_light_load_gets_a_warning() {
    let said = |machine, settings| fit(&machine, settings).unwrap().2;
    assert!(said(with_memory(GIB), "skidway.memory.bytes=900M").contains("may kill"));
    let on_tmpfs = Machine {
        is_volume_in_memory: true,
        ..with_memory(GIB)
    };
    assert!(said(on_tmpfs, "").contains("tmpfs"));
}

#[test]
fn a_stored_batch_may_expand_as_far_as_the_process_has_memory() {
    let limit = |machine, settings| {
        let (mut config, resources, _) = fit(&machine, settings).unwrap();
        config.fit_limits_to_memory(resources.cpus.len());
        config.stored_decompression_limit(resources.cpus.len()) as u64 / MIB
    };
    assert_eq!(limit(with_memory(128 * MIB), ""), 16);
    assert_eq!(
        limit(with_memory(128 * MIB), "skidway.max.decompressed.bytes=20M"),
        40
    );
    assert_eq!(limit(machine(None, None), "skidway.memory.bytes=64M"), 256);
}
