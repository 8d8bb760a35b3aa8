//! A broker started for one benchmark, in a temporary directory on disk.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use tempfile::TempDir;

use super::units::Size;

/// A run stops rather than leave the machine with less than this.
const DISK_RESERVE: Size = Size(1 << 30);
const TMPFS: u32 = 0x0102_1994;
const RAMFS: u32 = 0x8584_58f6;

pub struct LocalBroker {
    process: Child,
    directory: TempDir,
    pub address: String,
    cores: Vec<usize>,
    settings: Vec<String>,
}

impl LocalBroker {
    /// Each setting is `KEY=VALUE`.
    pub fn start(cores: &[usize], settings: &[String]) -> Result<Self> {
        Self::start_with(cores.into(), settings.into(), &[])
    }

    /// A new broker in this one's place, with further settings that the next will not have.
    pub fn replaced(self, further: &[String]) -> Result<Self> {
        let (cores, settings) = (self.cores.clone(), self.settings.clone());
        drop(self);
        Self::start_with(cores, settings, further)
    }

    fn start_with(cores: Vec<usize>, settings: Vec<String>, further: &[String]) -> Result<Self> {
        let directory = directory_on_disk()?;
        let core_list: Vec<_> = cores.iter().map(usize::to_string).collect();
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--cores",
            &core_list.join(","),
            "--data-dir",
        ]);
        command
            .arg(directory.path())
            .args(
                settings
                    .iter()
                    .chain(further)
                    .flat_map(|it| ["--override", it]),
            )
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        // Ctrl-C must reach only us, so that we stop the broker before we remove its files.
        command.process_group(0);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let process = command.spawn().context("cannot start a broker")?;

        let mut broker = Self {
            process,
            directory,
            address: String::new(),
            cores,
            settings,
        };
        let mut ready_line = String::new();
        let output = broker.process.stdout.as_mut().expect("the output is piped");
        BufReader::new(output).read_line(&mut ready_line)?;
        let after = ready_line
            .split_once(" is ready on ")
            .context("the broker did not start")?
            .1;
        broker.address = after.split(' ').next().unwrap_or_default().to_owned();
        Ok(broker)
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn ensure_room(&self) -> Result<()> {
        let space = crate::host::fs().space(self.directory())?;
        ensure!(
            space.available >= DISK_RESERVE.0,
            "under {DISK_RESERVE} is free in {:?}: lower --duration or --rate, or set TMPDIR to a larger disk",
            self.directory()
        );
        Ok(())
    }
}

impl Drop for LocalBroker {
    fn drop(&mut self) {
        // Its data is about to be removed, so a clean shutdown would only take time.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Memory would flatter the broker, and `/tmp` is often memory.
fn directory_on_disk() -> Result<TempDir> {
    for parent in [
        std::env::temp_dir(),
        PathBuf::from("/var/tmp"),
        PathBuf::from("."),
    ] {
        let on_disk = rustix::fs::statfs(&parent)
            .is_ok_and(|kind| ![TMPFS, RAMFS].contains(&(kind.f_type as u32)));
        if on_disk && let Ok(directory) = TempDir::with_prefix_in("skidway-bench-", parent) {
            return Ok(directory);
        }
    }
    bail!("found no writable directory on a disk for the broker: set TMPDIR to one")
}
