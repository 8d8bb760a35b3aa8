//! What the tests on the real binary share: a broker process, and a raw client whose codec is not ours.

pub mod batch;
pub mod broker;
pub mod bystander;
pub mod client;
pub mod cluster;
pub mod consumer;
pub mod files;
pub mod requests;
pub mod seccomp;
pub mod streams;
pub mod verify;

use std::time::{Duration, Instant, SystemTime};

pub use batch::{Batch, Record};
pub use broker::Broker;
pub use client::Client;
pub use cluster::Cluster;
pub use requests::{Partition, Topic};

/// How long a test waits for anything before it fails. Generous, because test machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Milliseconds since 1970, as in a record's timestamp.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A directory on a real file system, since tmpfs has no direct I/O. It goes when dropped.
pub fn scratch_directory() -> tempfile::TempDir {
    std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
