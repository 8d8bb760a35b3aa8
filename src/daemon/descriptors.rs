//! Shares the process's file descriptors between segments and connections, so that neither can
//! starve the other.

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::node::Resources;

/// Standard streams, listeners, the lock, the metadata log and the admin listener with its clients.
const FOR_THE_PROCESS: usize = 28 + crate::server::admin::MAX_CONNECTIONS;
/// Rings, the journal, and what the blocking threads have open.
const FOR_EACH_CORE: usize = 24;
const LEAST_FILES_PER_CORE: usize = 4;

/// Raises the soft limit to the hard one, and gives a quarter of what is spare to segments.
pub fn share_out(cpus: Vec<usize>) -> anyhow::Result<Resources> {
    let cores = cpus.len();
    let mut limits = getrlimit(Resource::Nofile);
    limits.current = limits.maximum;
    // The limit that is in force afterwards counts, whether or not this works.
    let _ = setrlimit(Resource::Nofile, limits);
    let limit = (getrlimit(Resource::Nofile).current).map_or(usize::MAX, |limit| limit as usize);
    let fixed = FOR_THE_PROCESS + cores * FOR_EACH_CORE;
    let least = fixed + 4 * cores * LEAST_FILES_PER_CORE;
    anyhow::ensure!(
        limit >= least,
        "{cores} cores need at least {least} file descriptors and the limit is {limit}; \
         raise it with `ulimit -n` or systemd's LimitNOFILE"
    );
    let segments = (limit - fixed) / 4;
    Ok(Resources {
        cpus,
        segments,
        connections: limit - fixed - segments,
    })
}
