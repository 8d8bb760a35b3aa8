//! The kernel's account of what held the broker up: pressure, throttling, stolen time and the disk's
//! traffic. Whatever a kernel or a container does not show is left out.

use std::collections::BTreeMap;
use std::fs::{File, read_to_string};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::control_group::groups_for;

/// The unit of `/proc/stat`.
const TICK_US: u64 = 10_000;
const SECTOR_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The time in which some task of the machine waited for a CPU, for I/O, and for memory.
    CpuPressureUs,
    IoPressureUs,
    MemoryPressureUs,
    /// The time for which a cgroup's CPU limit held the process back.
    ThrottledUs,
    /// The traffic of the data directory's disk, whoever caused it.
    DiskReadBytes,
    DiskWrittenBytes,
    /// The traffic that this process caused.
    OwnReadBytes,
    OwnWrittenBytes,
}

/// Each since the machine or the process started.
pub struct Totals {
    pub measures: BTreeMap<Measure, u64>,
    /// What a hypervisor took, by CPU.
    pub stolen_us: BTreeMap<usize, u64>,
}

pub struct Kernel {
    disk: Option<PathBuf>,
    /// The kernel's list of the process's cgroups, and the directories that it led to.
    groups: (String, Vec<PathBuf>),
}

impl Kernel {
    pub fn new(data_dir: &Path) -> Self {
        let disk = std::fs::metadata(data_dir).ok().map(|status| {
            let (major, minor) = (libc::major(status.dev()), libc::minor(status.dev()));
            let device = PathBuf::from(format!("/sys/dev/block/{major}:{minor}"));
            // The disk's other partitions share its queue.
            match device.join("partition").exists() {
                true => device.join("../stat"),
                false => device.join("stat"),
            }
        });
        Self {
            disk,
            groups: Default::default(),
        }
    }

    /// The limit may be on any cgroup above the process, which may also have been moved.
    fn throttled_us(&mut self) -> Option<u64> {
        let membership = text("/proc/self/cgroup");
        if membership != self.groups.0 {
            self.groups = (membership, groups_for(Path::new("/"), "cpu"));
        }
        let of_group = |group: &PathBuf| {
            let statistics = text(group.join("cpu.stat"));
            let of_version_1 = || Some(after(&statistics, "throttled_time")? / 1000);
            after(&statistics, "throttled_usec").or_else(of_version_1)
        };
        self.groups
            .1
            .iter()
            .filter_map(of_group)
            .reduce(u64::saturating_add)
    }

    pub fn read(&mut self) -> Totals {
        let (own, disk) = (text("/proc/self/io"), self.disk.as_ref().map(text));
        let pressure = |name| after(&text(format!("/proc/pressure/{name}")), "total=");
        let sectors = |place| Some(word(disk.as_ref()?, place)?.saturating_mul(SECTOR_BYTES));
        let measures = [
            (Measure::CpuPressureUs, pressure("cpu")),
            (Measure::IoPressureUs, pressure("io")),
            (Measure::MemoryPressureUs, pressure("memory")),
            (Measure::ThrottledUs, self.throttled_us()),
            (Measure::DiskReadBytes, sectors(2)),
            (Measure::DiskWrittenBytes, sectors(6)),
            (Measure::OwnReadBytes, after(&own, "\nread_bytes:")),
            (Measure::OwnWrittenBytes, after(&own, "\nwrite_bytes:")),
        ];
        let known = |(measure, value): (_, Option<_>)| Some((measure, value?));
        Totals {
            measures: measures.into_iter().filter_map(known).collect(),
            stolen_us: stolen_us(&text("/proc/stat")),
        }
    }
}

fn text(path: impl AsRef<Path>) -> String {
    read_to_string(path).unwrap_or_default()
}

fn word(text: &str, place: usize) -> Option<u64> {
    text.split_ascii_whitespace().nth(place)?.parse().ok()
}

fn after(text: &str, label: &str) -> Option<u64> {
    word(text.split_once(label)?.1, 0)
}

fn stolen_us(statistics: &str) -> BTreeMap<usize, u64> {
    let of_cpu = |line: &str| {
        let (cpu, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        Some((cpu.parse().ok()?, word(times, 7)?.saturating_mul(TICK_US)))
    };
    statistics.lines().filter_map(of_cpu).collect()
}

/// How long one thread has been ready to run while its CPU ran something else.
pub struct RunQueue(Option<File>);

impl RunQueue {
    pub fn of_this_thread() -> Self {
        Self(File::open("/proc/thread-self/schedstat").ok())
    }

    pub fn waited_nanoseconds(&self) -> Option<u64> {
        let mut line = [0; 64];
        let size = self.0.as_ref()?.read_at(&mut line, 0).ok()?;
        word(str::from_utf8(&line[..size]).ok()?, 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_tables_are_read_by_their_columns() {
        let statistics =
            "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 1 2 3 4 5 6 7 8 0 0\ncpu7 1 2 3 4 5 6 7 3\nintr 5";
        assert_eq!(stolen_us(statistics), [(0, 80_000), (7, 30_000)].into());
        let pressure = "some avg10=1.82 avg60=2.78 avg300=1.70 total=869\nfull total=25\n";
        assert_eq!(after(pressure, "total="), Some(869));
        assert_eq!(after("", "total="), None);
    }
}
