//! What clients were told, and the promises that it is held to.

mod acks_one;
pub mod balance;
mod commits;
mod files;
mod metadata;
mod queue;
mod records;
mod replicas;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

pub use acks_one::{Acknowledgements, AcksOneLog, Period, Promise};
pub use commits::{Commits, Fate};
pub use files::verify_files;
pub use metadata::MetadataHistory;
pub use records::{Outcome, RecordId, Records, Sent};
pub use replicas::compare_replicas;

/// A topic's name and a partition's index.
pub type Place = (&'static str, i32);

#[derive(Default)]
pub struct Ledger {
    pub records: RefCell<Records>,
    pub commits: RefCell<Commits>,
    pub queue: RefCell<queue::Queue>,
    /// The topics whose creation, or whose deletion, is the last thing acknowledged and asked of them.
    pub created: RefCell<BTreeSet<String>>,
    pub deleted: RefCell<BTreeSet<String>>,
    pub has_wrong_clock: Cell<bool>,
    /// From the unreplicated topic.
    pub acks_one: Acknowledgements,
}
