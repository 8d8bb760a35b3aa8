//! The kernel, the cores, and the limits of this process.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use rustix::process::{Resource, getrlimit};

use super::{Checked, Verdict, amount, judged};
use crate::config::BrokerConfig;
use crate::daemon;
use crate::host;

const OLDEST_KERNEL: (u32, u32) = (5, 10);
const FEW_CONNECTIONS: usize = 10_000;

pub fn kernel() -> Checked {
    let system = rustix::system::uname();
    judge_kernel(&system.release().to_string_lossy())
}

fn judge_kernel(release: &str) -> Checked {
    let mut numbers = release
        .split(|character: char| !character.is_ascii_digit())
        .map(|digits| digits.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let (major, minor) = OLDEST_KERNEL;
    ensure!(
        version >= OLDEST_KERNEL,
        "Linux {release} is too old; upgrade to {major}.{minor} or later"
    );
    Ok((Verdict::Fine, format!("Linux {release}")))
}

pub fn cores(cpus: &[usize]) -> Checked {
    // This counts the control group's quota as well as the affinity mask.
    let quota = std::thread::available_parallelism()?.get();
    let advice = format!(
        "a CPU quota allows only {quota}, so they would be throttled: choose fewer with --cores"
    );
    let list = Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
    judged(
        format!("{} in use ({list})", cpus.len()),
        (quota < cpus.len()).then_some(advice),
    )
}

pub fn memory(config: &BrokerConfig, cores: usize) -> Checked {
    let ceiling = (config.memory_bytes_per_core(cores) * cores) as u64;
    let system = rustix::system::sysinfo();
    let installed = system.totalram as u64 * u64::from(system.mem_unit);
    let usable = control_group_memory().map_or(installed, |limit| limit.min(installed));
    judged(
        format!(
            "buffers and caches may take {} of {}",
            amount(ceiling),
            amount(usable)
        ),
        (ceiling > usable / 4 * 3).then_some("lower --memory, or the kernel may kill the broker"),
    )
}

/// The lowest limit of this process's control group (version 2) and those above it.
fn control_group_memory() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let limit = |group| {
        let file = Path::new("/sys/fs/cgroup").join(group).join("memory.max");
        fs::read_to_string(file).ok()?.trim().parse().ok()
    };
    Path::new(own).ancestors().filter_map(limit).min()
}

pub fn open_files(cpus: &[usize]) -> Checked {
    let shares = daemon::share_out(cpus.to_vec())?;
    let (segments, connections) = (shares.segments, shares.connections);
    judged(
        format!("room for {connections} connections and {segments} open segments"),
        (connections < FEW_CONNECTIONS)
            .then_some("for more, raise `ulimit -Hn` or systemd's LimitNOFILE"),
    )
}

pub fn locked_memory() -> Checked {
    host::check_locked_memory()?;
    let limit = getrlimit(Resource::Memlock).current;
    Ok((Verdict::Fine, limit.map_or("unlimited".into(), amount)))
}

/// The executors stay until the process ends, since limits apply to all of them together.
pub fn io_uring(cpus: &[usize]) -> Checked {
    for &cpu in cpus {
        host::start_core(cpu, std::future::pending)?;
    }
    Ok((Verdict::Fine, "started on every core".into()))
}

#[cfg(test)]
mod tests {
    use super::judge_kernel;

    #[test]
    fn kernel_releases_compare_as_numbers() {
        for release in ["5.10.0", "5.15.0-91-generic", "6.1-rc1", "10.0"] {
            assert!(judge_kernel(release).is_ok(), "{release}");
        }
        for release in ["4.18.0-553.el8.x86_64", "5.4.0", "5.9.16"] {
            assert!(judge_kernel(release).is_err(), "{release}");
        }
    }
}
