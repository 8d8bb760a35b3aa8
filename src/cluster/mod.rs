//! The single writer of metadata, and the files that it keeps. All of it blocks, so it runs at
//! start-up or on a side thread, never on a core.

mod controller;
mod data_dir;
mod metadata_log;
mod store;

pub use controller::Controller;
pub use data_dir::DataDir;
pub use store::Store;

#[cfg(test)]
mod tests;
