//! Deciding where replicas should be, and when the cluster moves them unasked.
//!
//! A [`Plan`] is made for a [`Goal`], from the image and the nodes' [`Usage`]. The command line
//! carries one out for an operator, and the [`Balancer`] for the cluster itself.

mod balancer;
mod evening;
mod goal;
mod layout;
mod plan;
mod policy;
mod replacing;
mod term;
mod usage;

pub use balancer::{Balancer, Orders, State};
pub use goal::Goal;
pub use plan::{NodeShare, Obstacle, Plan, PlannedMove};
pub use usage::{Disk, LoadMeter, NodeUsage, Usage};

#[cfg(test)]
mod tests;
