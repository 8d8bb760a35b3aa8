//! How many cores the broker runs, and whether each keeps to one CPU.

use anyhow::{Result, ensure};

use super::Sizing;
use crate::daemon::descriptors;

/// Each core has threads and buffers of its own, so little memory goes further on few.
const MEMORY_PER_CORE: u64 = 64 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Cores {
    pub cpus: Vec<usize>,
    /// Otherwise only their number counts, and the kernel places the threads.
    pub are_pinned: bool,
}

impl Sizing<'_> {
    pub fn choose_cores(&mut self) -> Result<Cores> {
        let (allowed, quota) = (&self.machine.cpus, self.machine.group.cpus);
        ensure!(
            !allowed.is_empty(),
            "cannot tell which cores this process may use"
        );
        if let Some(cpus) = self.config.cores.clone() {
            return self.check_chosen(cpus);
        }
        let per_core = MEMORY_PER_CORE.max(self.config.memory_for_largest_produce() as u64);
        let bounds = [
            (
                quota.map_or(usize::MAX, |it| it.ceil() as usize),
                "the CPU quota",
            ),
            ((self.memory_ceiling() / per_core) as usize, "the memory"),
            (
                descriptors::cores_within(self.machine.open_files),
                "the limit on open files",
            ),
        ];
        let (most, cause) = (bounds.into_iter().min_by_key(|bound| bound.0.max(1)))
            .expect("there are three bounds");
        let count = most.clamp(1, allowed.len());
        // Pinned to some of the CPUs, every broker on the machine would choose the same ones. And
        // under a quota, others run on them too.
        let are_pinned = count == allowed.len() && quota.is_none_or(|it| it >= count as f64);
        if !are_pinned {
            self.notices.push(format!(
                "running on {count} of {} core(s), and pinned to none, to fit {cause}",
                allowed.len()
            ));
        }
        Ok(Cores {
            cpus: allowed[..count].into(),
            are_pinned,
        })
    }

    fn check_chosen(&mut self, cpus: Vec<usize>) -> Result<Cores> {
        let allowed = &self.machine.cpus;
        for cpu in &cpus {
            ensure!(
                allowed.contains(cpu),
                "core {cpu} is not available to this process; choose among {allowed:?} with \
                 --cores (skidway.cores)"
            );
        }
        let is_short = |quota: &f64| quota.ceil() < cpus.len() as f64;
        if let Some(quota) = self.machine.group.cpus.filter(is_short) {
            self.warnings.push(format!(
                "a CPU quota allows only {quota} of the {} cores that --cores (skidway.cores) \
                 names, so they will be throttled: name fewer, or none",
                cpus.len()
            ));
        }
        Ok(Cores {
            cpus,
            are_pinned: true,
        })
    }
}
