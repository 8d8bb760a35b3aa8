//! The kernel, the cores, and the limits of this process.

use std::fs;
use std::path::Path;

use super::{Checked, Verdict, amount, judged};
use crate::config::BrokerConfig;
use crate::daemon;
use crate::host::{self, Reason};

const FEW_CONNECTIONS: usize = 10_000;

pub fn kernel() -> Checked {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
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

/// Chooses the host as a start does, by setting up every core.
pub fn io(config: &BrokerConfig, cpus: &[usize]) -> Checked {
    let io = host::prepare_cores(cpus, config.io.0)?;
    let verdict = match io.reason {
        Reason::Setting | Reason::Available => Verdict::Fine,
        _ => Verdict::Warning,
    };
    Ok((verdict, io.to_string()))
}
