//! Fits the broker to its machine. A default that does not fit is lowered, and a setting that
//! cannot work is refused by name.

mod cores;
mod memory;
#[cfg(test)]
mod tests;
mod volume;

use anyhow::Result;

use super::descriptors::Descriptors;
use super::machine::Machine;
use crate::config::BrokerConfig;
use crate::node::Resources;
pub use cores::Cores;

/// An open file pins its inode, which the kernel charges to the control group.
const MEMORY_PER_OPEN_SEGMENT: u64 = 64 << 10;
/// A broker that has fewer says so.
const FEW_CONNECTIONS: usize = 1000;

pub struct Sizing<'a> {
    machine: &'a Machine,
    config: &'a mut BrokerConfig,
    /// What was lowered, and why.
    pub notices: Vec<String>,
    /// What was set, and works only as long as the load is light.
    pub warnings: Vec<String>,
}

impl<'a> Sizing<'a> {
    pub fn new(machine: &'a Machine, config: &'a mut BrokerConfig) -> Self {
        Self {
            machine,
            config,
            notices: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// All the steps that follow [`Self::choose_cores`], in their order.
    pub fn fit_to(&mut self, cpus: Vec<usize>) -> Result<Resources> {
        let count = cpus.len();
        self.fit_memory(count)?;
        let descriptors = self.share_descriptors(count)?;
        self.fit_volume(count)?;
        Ok(Resources {
            cpus,
            segments: descriptors.segments,
            connections: descriptors.connections,
            memory: self.machine.memory(),
            socket_bytes: self.socket_bytes(count),
        })
    }

    pub fn share_descriptors(&mut self, cores: usize) -> Result<Descriptors> {
        let limit = self.machine.open_files;
        let mut shares = Descriptors::share_out(limit, cores)?;
        let fitting = self.machine.memory() / MEMORY_PER_OPEN_SEGMENT;
        shares.segments = shares.segments.min(fitting as usize);
        if shares.connections < FEW_CONNECTIONS.min(self.config.max_connections) {
            self.notices.push(format!(
                "the limit of {limit} open files leaves room for {} connections; see `ulimit -n`",
                shares.connections
            ));
        }
        Ok(shares)
    }

    fn is_set(&self, name: &str) -> bool {
        self.config.given.contains_key(name)
    }

    /// The value that a setting gets. Only a default is lowered.
    fn lowered(&mut self, name: &str, value: u64, fitting: u64, to_fit: &str) -> u64 {
        if value <= fitting || self.is_set(name) {
            return value;
        }
        (self.notices).push(format!("{name} is lowered to {fitting} to fit {to_fit}"));
        fitting
    }
}
