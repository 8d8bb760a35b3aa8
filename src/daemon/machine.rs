//! What the machine, its control groups and the data directory's volume allow the process.

use std::path::Path;

use indicatif::BinaryBytes;

use super::descriptors;
use crate::host::{self, ControlGroup};

const TMPFS: rustix::fs::FsWord = 0x0102_1994;

#[derive(Clone, Debug)]
pub struct Machine {
    /// Those that the affinity mask and the cpuset leave.
    pub cpus: Vec<usize>,
    pub group: ControlGroup,
    pub installed_memory: u64,
    pub open_files: usize,
    /// The size of the data directory's file system, if it tells one.
    pub volume: Option<u64>,
    pub is_volume_in_memory: bool,
}

impl Machine {
    /// The data directory need not exist yet. This also raises the limit on open files.
    pub fn examine(data_dir: &Path) -> Self {
        let mut places = data_dir.ancestors().chain([Path::new(".")]);
        let volume = places.find_map(|place| rustix::fs::statfs(place).ok());
        let system = rustix::system::sysinfo();
        Self {
            cpus: host::allowed_cpus(),
            group: ControlGroup::of_this_process(),
            installed_memory: system.totalram as u64 * u64::from(system.mem_unit),
            open_files: descriptors::raise_limit(),
            volume: (volume.map(|it| it.f_blocks.saturating_mul(it.f_frsize as u64)))
                .filter(|&size| size > 0),
            is_volume_in_memory: volume.is_some_and(|it| it.f_type == TMPFS),
        }
    }

    /// The control group's limit, if the process could reach it.
    pub fn memory_limit(&self) -> Option<u64> {
        (self.group.memory).filter(|&limit| limit < self.installed_memory)
    }

    pub fn memory(&self) -> u64 {
        self.memory_limit().unwrap_or(self.installed_memory)
    }

    /// As a clause of a message.
    pub fn describe_memory(&self) -> String {
        match self.memory_limit() {
            Some(limit) => format!("the control group allows {} of memory", BinaryBytes(limit)),
            None => format!("the machine has {} of memory", BinaryBytes(self.memory())),
        }
    }
}
