//! `skidway adopt` and `skidway release`: take over a stopped Kafka's directory, and give it back.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::output::{Output, count};
use crate::config::{self, Settings};
use crate::controller::handover::{self, Exclusion};
use crate::controller::{DataDir, Store};
use crate::host::disk::RealFs;
use crate::tools::adopt::{Adoption, Event, Identity, Owner, Release, Report, Site, Totals};

const UNCHANGED: &str = "and changed nothing";
const RUN_AGAIN: &str = "stopped part of the way, and lost nothing; run this again";

#[derive(clap::Args)]
pub struct Common {
    /// The directory: Kafka's log.dirs, and Skidway's --data-dir
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Kafka's metadata.log.dir, if it has one
    #[arg(long, value_name = "DIR")]
    metadata_log_dir: Option<PathBuf>,
    /// Check everything and say what would be done, but change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct AdoptArguments {
    #[command(flatten)]
    common: Common,
    /// Kafka's server.properties. Without it, topics that depend on its defaults keep their records for ever
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take the topics from their directories, without settings, users or ACLs, and keep their records for ever
    #[arg(long, conflicts_with = "metadata_log_dir")]
    without_metadata: bool,
}

#[derive(clap::Args)]
pub struct ReleaseArguments {
    #[command(flatten)]
    common: Common,
    /// The server.properties that Kafka will be started with
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub fn adopt(arguments: AdoptArguments, out: &mut Output) -> Result<()> {
    let common = &arguments.common;
    let (directory, shown) = (&common.directory, common.directory.display());
    let refused = || format!("cannot adopt {shown}, {UNCHANGED}");
    let file = arguments.config.as_deref().map(read_settings).transpose()?;
    let site = common.site(file.as_ref()).with_context(refused)?;
    let _locks = (
        common.lock(directory).with_context(refused)?,
        common.lock_metadata(site)?,
    );
    let identity = Identity::read(site.fs, directory).with_context(refused)?;
    let node = identity.node_id;
    let outcome = if identity.owner == Owner::Skidway {
        if !common.dry_run {
            Adoption::finish(site).context(RUN_AGAIN)?;
        }
        format!("{shown} is Skidway's already")
    } else {
        let uses_metadata = !arguments.without_metadata;
        let totals = with_report(out, |report| {
            let now_ms = super::time::now();
            let plan = Adoption::plan(site, identity, uses_metadata, now_ms, report);
            let plan = plan.with_context(refused)?;
            if !common.dry_run {
                plan.carry_out(report).context(RUN_AGAIN)?;
                handover::hide_metadata(directory)?;
            }
            Ok(plan.totals)
        })?;
        let verb = if common.dry_run {
            "Would adopt"
        } else {
            "Adopted"
        };
        format!("{verb} {}", describe(totals))
    };
    out.line(outcome)?;
    if !common.dry_run {
        let mut config = String::new();
        if let (Some(path), Some(file)) = (&arguments.config, &file) {
            config = format!(" --config {}", path.display());
            for (name, value) in crate::tools::adopt::overrides_to_run_alone(file) {
                config += &format!(" --override {name}={value}");
            }
        }
        out.line(format_args!(
            "Start it with: skidway serve{config} --data-dir {shown} --node-id {node}"
        ))?;
    }
    Ok(())
}

pub fn release(arguments: ReleaseArguments, out: &mut Output) -> Result<()> {
    let common = &arguments.common;
    let (directory, shown) = (&common.directory, common.directory.display());
    let refused = || format!("cannot release {shown}, {UNCHANGED}");
    let file = read_settings(&arguments.config)?;
    let site = common.site(Some(&file)).with_context(refused)?;
    check_belong_together(site, &file).with_context(refused)?;
    let _metadata_lock = common.lock_metadata(site)?;
    let identity = Identity::read(site.fs, directory).with_context(refused)?;
    if identity.owner == Owner::Kafka {
        let _lock = common.lock(directory).with_context(refused)?;
        if !common.dry_run {
            Release::finish(site).with_context(|| format!("cannot release {shown}"))?;
        }
        return Ok(out.line(format_args!("{shown} is Kafka's already"))?);
    }
    let data_dir = DataDir::open_stopped(directory).with_context(refused)?;
    let image = Store::read(&data_dir).with_context(refused)?;
    let now_ms = super::time::now();
    let totals = with_report(out, |report| {
        let plan = Release::plan(site, identity, &image, now_ms, report).with_context(refused)?;
        if !common.dry_run {
            plan.carry_out(report).context(RUN_AGAIN)?;
        }
        Ok(plan.totals)
    })?;
    if common.dry_run {
        return Ok(out.line(format_args!("Would release {}", describe(totals)))?);
    }
    out.line(format_args!("Released {}", describe(totals)))?;
    Ok(out.line(format_args!(
        "Start Kafka with {}, and do not format the directory",
        arguments.config.display()
    ))?)
}

impl Common {
    fn site<'a>(&'a self, server_properties: Option<&'a Settings>) -> Result<Site<'a>> {
        crate::security::keep_new_files_private();
        let status_of = |path: &Path| {
            path.metadata()
                .with_context(|| format!("cannot read {path:?}"))
        };
        let status = status_of(&self.directory)?;
        ensure!(
            self.dry_run || status.uid() == 0 || !rustix::process::geteuid().is_root(),
            "it belongs to user {}, who could not use files that root creates; run this as that user",
            status.uid()
        );
        Identity::read(&RealFs, &self.directory)?;
        let mut metadata_directory = None;
        if let Some(path) = &self.metadata_log_dir {
            let other = status_of(path)?;
            let is_another = (other.dev(), other.ino()) != (status.dev(), status.ino());
            metadata_directory = is_another.then_some(path.as_path());
        }
        Ok(Site {
            fs: &RealFs,
            directory: &self.directory,
            metadata_directory,
            server_properties,
        })
    }

    fn lock(&self, directory: &Path) -> Result<Exclusion> {
        Exclusion::take(directory, !self.dry_run)
    }

    fn lock_metadata(&self, site: Site) -> Result<Option<Exclusion>> {
        let directory = site.metadata_directory;
        directory.map(|path| self.lock(path)).transpose()
    }
}

/// A copy of a directory has its ids, and Kafka drops the partitions that its metadata does not
/// match. A path that is not on this machine may be a container's.
fn check_belong_together(site: Site, file: &Settings) -> Result<()> {
    let Some(metadata_directory) = site.metadata_directory else {
        return Ok(());
    };
    let place_of = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    for (configured, given) in [
        (file.get("log.dirs").or(file.get("log.dir")), site.directory),
        (file.get("metadata.log.dir"), metadata_directory),
    ] {
        if let Some(configured) = configured.map(Path::new) {
            ensure!(
                place_of(configured).is_none_or(|place| Some(place) == place_of(given)),
                "the --config file has Kafka use {configured:?}, and not {given:?}"
            );
        }
    }
    Ok(())
}

fn read_settings(path: &Path) -> Result<Settings> {
    let (written, _) = config::files::read(path)?;
    // A placeholder that cannot be filled here stays, and is named by whatever needs its value.
    let mut filled = written.clone();
    config::providers::resolve(&mut filled);
    Ok(written.into_iter().chain(filled).collect())
}

/// Prints notes and refusals above a progress bar.
fn with_report<T>(out: &mut Output, work: impl FnOnce(&mut Report) -> Result<T>) -> Result<T> {
    let style =
        |template| ProgressStyle::with_template(template).map(|it| it.progress_chars("=> "));
    let checking = style("Checking [{bar:24}] {bytes} of {total_bytes}, {eta} left")?;
    let mut preparing = Some(style("Preparing [{bar:24}] {pos} of {len} partitions")?);
    let bar = ProgressBar::new(0).with_style(checking);
    // A reader that has gone is no reason to stop half-way.
    let mut print = |line| drop(bar.suspend(|| out.line(line).and_then(|()| out.flush())));
    let mut observer = |event| match event {
        Event::Note(text) => print(format!("note: {text}")),
        Event::Refusal(text) => print(format!("refused: {text}")),
        Event::Checked(done, total) | Event::Prepared(done, total) => {
            if let Some(style) = preparing.take_if(|_| matches!(event, Event::Prepared(..))) {
                bar.set_style(style);
            }
            bar.set_length(total);
            bar.set_position(done);
        }
    };
    let result = work(&mut Report::new(&mut observer));
    bar.finish_and_clear();
    result
}

fn describe(totals: Totals) -> String {
    format!(
        "{}, {}, {}, {} and {}",
        count(totals.topics, "topic"),
        count(totals.partitions, "partition"),
        HumanBytes(totals.bytes),
        count(totals.users, "user"),
        count(totals.acls, "ACL"),
    )
}
