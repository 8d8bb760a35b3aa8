//! Shares the process's file descriptors between segments and connections, so that neither can
//! starve the other.

use rustix::process::{Resource, getrlimit, setrlimit};

/// Standard streams, listeners, the lock, the metadata log and the admin listener with its clients.
const FOR_THE_PROCESS: usize = 28 + crate::server::admin::MAX_CONNECTIONS;
/// Rings, the journal, and what the blocking threads have open.
const FOR_EACH_CORE: usize = 24;
const LEAST_FILES_PER_CORE: usize = 4;
const LEAST_FOR_EACH_CORE: usize = FOR_EACH_CORE + 4 * LEAST_FILES_PER_CORE;

pub struct Descriptors {
    pub segments: usize,
    pub connections: usize,
}

/// Raises the soft limit to the hard one, and gives the limit that is then in force.
pub fn raise_limit() -> usize {
    let mut limits = getrlimit(Resource::Nofile);
    limits.current = limits.maximum;
    let _ = setrlimit(Resource::Nofile, limits);
    (getrlimit(Resource::Nofile).current).map_or(usize::MAX, |limit| limit as usize)
}

/// So many cores leave most of the descriptors to connections and segments.
pub fn cores_within(limit: usize) -> usize {
    limit.saturating_sub(FOR_THE_PROCESS) / (2 * LEAST_FOR_EACH_CORE)
}

impl Descriptors {
    /// Gives a quarter of what is spare to segments.
    pub fn share_out(limit: usize, cores: usize) -> anyhow::Result<Self> {
        let least = FOR_THE_PROCESS + cores * LEAST_FOR_EACH_CORE;
        anyhow::ensure!(
            limit >= least,
            "the broker needs at least {least} file descriptors on {cores} core(s) and the limit \
             is {limit}; raise it with `ulimit -n` or systemd's LimitNOFILE"
        );
        let spare = limit - FOR_THE_PROCESS - cores * FOR_EACH_CORE;
        Ok(Self {
            segments: spare / 4,
            connections: spare - spare / 4,
        })
    }
}
