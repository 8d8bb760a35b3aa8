//! This machine and its disks, in words.

use std::fs::{read_dir, read_to_string};
use std::path::Path;

pub fn describe() -> String {
    let processors = read_to_string("/proc/cpuinfo").unwrap_or_default();
    let values = |name: &'static str| {
        let fields = processors.lines().filter_map(|line| line.split_once(':'));
        fields.filter_map(move |(key, value)| (key.trim() == name).then_some(value.trim()))
    };
    let system = rustix::system::uname();
    let architecture = system.machine().to_string_lossy();
    let model = values("model name").next().unwrap_or(&architecture);
    let is_virtual = values("flags").any(|flags| flags.split(' ').any(|it| it == "hypervisor"));
    let memory = rustix::system::sysinfo();
    format!(
        "{} cores of {model}{}, {:.0} GiB, Linux {}",
        values("processor").count(),
        if is_virtual { " (virtual)" } else { "" },
        memory.totalram as f64 * f64::from(memory.mem_unit) / f64::from(1 << 30),
        system.release().to_string_lossy()
    )
}

/// The file system that holds a directory, and its device.
pub fn disk_of(directory: &Path) -> Option<String> {
    let directory = directory.canonicalize().ok()?;
    let mounts = read_to_string("/proc/self/mounts").ok()?;
    let holding = mounts.lines().filter_map(|line| {
        let [device, place, kind] = line
            .split(' ')
            .take(3)
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        let place = place.replace("\\040", " ");
        (directory.starts_with(&place)).then_some((place.len(), device, kind))
    });
    // Of two mounts in one place, the later covers the other.
    let (_, device, kind) = holding.max_by_key(|mount| mount.0)?;
    let journal = match kind {
        "ext4" => has_journal(device).unwrap_or_default(),
        _ => "",
    };
    Some(format!("{kind}{journal} on {device}"))
}

/// It decides what a sync costs.
fn has_journal(device: &str) -> Option<&'static str> {
    let device = Path::new(device).canonicalize().ok()?;
    let prefix = format!("{}-", device.file_name()?.display());
    let mut journals = read_dir("/proc/fs/jbd2").into_iter().flatten().flatten();
    match journals.any(|it| it.file_name().to_string_lossy().starts_with(&prefix)) {
        true => Some(" with a journal"),
        false => Some(" without a journal"),
    }
}

#[test]
fn the_innermost_mount_holds_a_directory() {
    assert!(
        disk_of("/proc/self".as_ref())
            .unwrap()
            .starts_with("proc on ")
    );
    assert_eq!(disk_of("/proc/nowhere".as_ref()), None);
}
