//! Measures the disk by the broker's own means: writes from one core, on the host that it would use.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use super::disk::{free_bytes, unnamed_file};
use super::{Checked, judged};
use crate::host::disk::{DirectFile, Writes};
use crate::host::{self, AlignedBuffer, BLOCK, DmaFile};

/// Each measurement ends after this long, or sooner when it has done its amount.
const LONGEST: Duration = Duration::from_secs(1);
const MOST_BYTES: u64 = 512 << 20;
const MOST_SYNCS: usize = 500;

const WRITE_BYTES: usize = 1 << 20;
const IN_FLIGHT: u64 = 4;
const SLOW_MIB_PER_SECOND: f64 = 100.0;
const SLOW_SYNC: Duration = Duration::from_millis(5);

pub fn write_rate(cpu: usize, directory: &Path) -> Checked {
    // A broker may be running on this disk, and must not be driven into its reserve.
    let most_bytes = MOST_BYTES.min(free_bytes(directory)? / 16);
    let rate = on_core(cpu, directory, Writes::Direct, async move |file| {
        let content = noise(WRITE_BYTES);
        let (start, mut written) = (Instant::now(), 0);
        while written == 0 || (written < most_bytes && start.elapsed() < LONGEST) {
            let positions = (0..IN_FLIGHT).map(move |nth| written + nth * WRITE_BYTES as u64);
            written += IN_FLIGHT * WRITE_BYTES as u64;
            // Writes that extend a file go one at a time.
            file.allocate(written).await?;
            try_join_all(positions.map(|at| file.write_at(aligned(&content), at))).await?;
        }
        file.sync().await?;
        Ok((written >> 20) as f64 / start.elapsed().as_secs_f64())
    })?;
    judged(
        format!("{rate:.0} MiB/s in writes of 1 MiB"),
        (rate < SLOW_MIB_PER_SECOND)
            .then_some("producers cannot go faster: use a faster disk, or let them compress"),
    )
}

/// As the journal does: a durable write over blocks that were written before.
pub fn sync_time(cpu: usize, directory: &Path) -> Checked {
    let mut times = on_core(cpu, directory, Writes::Synced, async |file| {
        file.write_at(aligned(&noise(MOST_SYNCS * BLOCK)), 0)
            .await?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || (times.len() < MOST_SYNCS && start.elapsed() < LONGEST) {
            let (block, before) = (aligned(&noise(BLOCK)), Instant::now());
            file.write_at(block, (times.len() * BLOCK) as u64).await?;
            times.push(before.elapsed());
        }
        Ok(times)
    })?;
    times.sort();
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    judged(
        format!(
            "median {:.2} ms, slowest {:.2} ms, of {} durable writes of 4 KiB",
            milliseconds(median),
            milliseconds(slowest),
            times.len()
        ),
        (median > SLOW_SYNC).then_some(
            "each acks=all answer waits this long: use an SSD with power-loss protection",
        ),
    )
}

fn on_core<T: Send + 'static>(
    cpu: usize,
    directory: &Path,
    writes: Writes,
    measure: impl AsyncFnOnce(&DmaFile) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let file = unnamed_file(directory)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let (report, outcome) = mpsc::channel();
    host::start_core(cpu, move || async move {
        let measured = async { measure(&DmaFile::open(path.into(), writes).await?).await };
        let _ = report.send(measured.await);
    })?;
    let measured = outcome.recv()?.context("cannot write to the disk")?;
    // The executor may still hold the file, and with it the space.
    file.set_len(0)?;
    Ok(measured)
}

/// Some disks compress, and would make light of zeros.
fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    bytes
}

fn aligned(content: &[u8]) -> AlignedBuffer {
    let mut buffer = AlignedBuffer::new(content.len());
    buffer.copy_from_slice(content);
    buffer
}
