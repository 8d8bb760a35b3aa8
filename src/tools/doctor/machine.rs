//! The kernel, the cores, and the limits of this process.

use super::{Checked, Verdict};
use crate::config::BrokerConfig;
use crate::daemon::Cores;
use crate::host::{self, Reason};

pub fn kernel() -> Checked {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    Ok((Verdict::Fine, format!("Linux {release}")))
}

/// Chooses the host as a start does, by setting up every core.
pub fn io(config: &BrokerConfig, cores: &Cores) -> Checked {
    let io = host::prepare_cores(&cores.cpus, cores.are_pinned, config.io.0)?;
    let verdict = match io.reason {
        Reason::Setting | Reason::Available => Verdict::Fine,
        _ => Verdict::Warning,
    };
    Ok((verdict, io.to_string()))
}
