//! `skidway verify`: checks a stopped broker's files, and repairs them on request.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::output::{Output, Written, count};
use crate::controller::{self, DataDir};
use crate::host::disk::RealFs;
use crate::ids::NodeId;
use crate::metadata::Image;
use crate::partition::hosted;
use crate::storage::Description;
use crate::storage::verify::{Finding, Observer, Remedy, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// The data directory of a stopped broker
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Set damaged bytes aside, so that the rest can be served, and say which offsets are gone
    #[arg(long)]
    repair: bool,
    /// How to end each transaction whose marker is lost, if no file tells how it ended
    #[arg(long, value_name = "OUTCOME", requires = "repair")]
    undecided: Option<Outcome>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Outcome {
    Commit,
    Abort,
}

struct Terminal<'a> {
    bar: ProgressBar,
    out: &'a mut Output,
    written: Written,
}

impl Observer for Terminal<'_> {
    fn progress(&mut self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }

    fn found(&mut self, finding: Finding) {
        if self.written.is_ok() {
            let print = || self.out.line(finding).and_then(|()| self.out.flush());
            self.written = self.bar.suspend(print);
        }
    }
}

pub fn run(arguments: Arguments, out: &mut Output) -> Result<()> {
    let data_dir = DataDir::open_stopped(&arguments.data_dir)?;
    let image = controller::Store::read(&data_dir)?;
    let metadata_damage = controller::Store::check(&data_dir, arguments.repair)?;
    for damage in &metadata_damage {
        let outcome = match arguments.repair {
            true => "it is mended from its other copy",
            false => "its other copy is sound",
        };
        out.line(format_args!("{damage}; {outcome}"))?;
    }
    let (topics, node) = (image.topics(), data_dir.node_id());
    let mut partitions: Vec<_> = topics.flat_map(|topic| hosted(topic, node)).collect();
    partitions.sort_by_key(|partition| (partition.topic_name.clone(), partition.id.index));

    let template = "Checking [{bar:24}] {bytes} of {total_bytes}, {eta} left";
    let style = ProgressStyle::with_template(template)?.progress_chars("=> ");
    let bar = ProgressBar::new(0).with_style(style);
    let mut terminal = Terminal {
        bar: bar.with_finish(ProgressFinish::AndClear),
        out,
        written: Ok(()),
    };
    let (path, repairs) = (data_dir.path(), arguments.repair);
    let remedy = |partition: &Description| match repairs {
        false => Remedy::None,
        // A repaired copy would look whole, and could be elected in place of one that is.
        true if has_other_copy(&image, partition, node) => Remedy::Refill,
        true => match arguments.undecided {
            None => Remedy::Repair,
            Some(Outcome::Commit) => Remedy::RepairAndCommit,
            Some(Outcome::Abort) => Remedy::RepairAndAbort,
        },
    };
    let totals = verify(&RealFs, path, &partitions, remedy, &mut terminal)
        .with_context(|| format!("cannot check {}", path.display()))?;
    terminal.bar.finish_and_clear();

    let verdict = match (totals.damaged, totals.repaired) {
        (0, 0) if metadata_damage.is_empty() => "no damage".into(),
        (0, 0) if repairs => "the metadata is repaired".into(),
        (0, 0) => "the metadata is damaged".into(),
        (damaged, 0) => format!("{} damaged", count(damaged, "partition")),
        (0, repaired) => format!("{} repaired", count(repaired, "partition")),
        (damaged, repaired) => format!("{} repaired, {damaged} not", count(repaired, "partition")),
    };
    let written = terminal.written.and_then(|()| {
        out.line(format_args!(
            "Checked the metadata, {}, {} and {}: {verdict}",
            count(totals.partitions, "partition"),
            count(totals.segments, "segment"),
            HumanBytes(totals.bytes),
        ))
    });
    // A reader that has gone must not turn damage into success.
    ensure!(
        totals.damaged == 0 && (repairs || metadata_damage.is_empty()),
        match repairs {
            true if partitions.iter().any(|it| remedy(it) == Remedy::Refill) => format!(
                "did not repair {}; one that is whole on another node is refilled when this node starts",
                count(totals.damaged, "partition")
            ),
            true => format!("could not repair {}", count(totals.damaged, "partition")),
            false =>
                "there is damage; restore the files from a copy, or run this again with --repair"
                    .into(),
        }
    );
    Ok(written?)
}

fn has_other_copy(image: &Image, partition: &Description, node: NodeId) -> bool {
    let topic = image.topic_by_id(partition.id.topic);
    let state = topic.and_then(|topic| topic.partition(partition.id.index));
    state.is_some_and(|state| state.isr.iter().chain(&state.elr).any(|&id| id != node))
}
