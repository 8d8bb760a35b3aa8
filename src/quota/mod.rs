//! Quotas: which one holds for a client, and how long a client that exceeds it must wait. No I/O.

mod bucket;
mod entity;
mod table;
#[cfg(test)]
mod tests;
mod usage;

pub use bucket::Bucket;
pub use entity::{Entity, EntityType, Kind, Rate, Rates};
pub use table::Quotas;
pub use usage::Usage;
