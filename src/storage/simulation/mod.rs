//! The real log code on the simulated disk, crashed again and again and held to a model.

#[cfg(test)]
mod following;
#[cfg(test)]
mod model;
mod node;
#[cfg(test)]
mod regressions;
mod single;
#[cfg(test)]
mod tamper;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod workload;
#[cfg(test)]
mod world;

use node::describe;
pub use node::{DATA_DIR, Node, new_disk, small_settings, verify};
pub use single::Single;
