//! `skidway cluster recover`: shows what rebuilding the quorum may lose, and does it if agreed.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use crate::cli::output::{Output, count, joined, notice};
use crate::cli::serve;
use crate::config::BrokerConfig;
use crate::controller::{Recoverer, RecoveryPlan};
use crate::host::side::ThisThread;
use crate::terminal::first_of;

#[derive(clap::Args)]
#[group(id = "recover")]
pub struct Arguments {
    /// Show what may be lost, and recover nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before recovering
    #[arg(long, conflicts_with = "dry_run")]
    yes: bool,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: serve::Arguments,
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let (config, _) = BrokerConfig::new(&arguments.broker.into_settings()?.0)?;
    crate::security::keep_new_files_private();
    let thread = ThisThread::new()?;
    let recoverer = thread.block_on(Recoverer::open(config))?;
    let plan = thread.block_on(recoverer.plan())?;
    output.is_a_plan = !arguments.dry_run;
    let shown = match arguments.json {
        true => output.json(&plan),
        false => show(&plan, output),
    };
    let shown = shown.and_then(|()| Ok(output.flush()?));
    shown.context("cannot show the plan, so nothing was done")?;
    if arguments.dry_run {
        notice("This was a dry run: nothing has changed.");
        return Ok(());
    } else if !arguments.yes {
        notice("This cannot be undone. Type `recover` to go on:");
        let line = std::io::stdin().lock().lines().next().transpose();
        let line = line.context("cannot read the answer")?.unwrap_or_default();
        ensure!(
            line.trim() == "recover",
            "not confirmed, so nothing was done; a script confirms with --yes"
        );
    }
    thread.block_on(recoverer.carry_out(&plan))?;
    notice(format_args!(
        "The quorum is rebuilt. Start node {}, and then the other survivors, which stop if they ran. \
         Put the voters {} in each node's --voters.",
        plan.node,
        joined(&plan.voters, ", ")
    ));
    Ok(())
}

fn show(plan: &RecoveryPlan, output: &mut Output) -> Result<()> {
    let mut line = |text: String| output.line(text);
    let (former, voters) = (
        joined(&plan.former_voters, ", "),
        joined(&plan.voters, ", "),
    );
    line(format!(
        "Cluster {} has lost most of its voters {former}.",
        plan.cluster_id
    ))?;
    for survivor in &plan.survivors {
        let (node, version) = (survivor.node, survivor.metadata_version);
        line(format!(
            "Node {node} survives, with version {version} of the metadata."
        ))?;
    }
    for lost in &plan.lost {
        line(format!(
            "Node {} counts as lost ({}).",
            lost.node, lost.reason
        ))?;
    }
    line("If one of those still has its disk, start it instead of going on.".into())?;
    line(String::new())?;
    line(format!(
        "The new quorum begins with the metadata of node {}. Node {} votes alone at first, and then \
         {voters} as they join.",
        plan.metadata_from, plan.node
    ))?;
    line(match plan.may_lack_changes {
        true => "Later changes are lost, and nothing shows whether there were any: new topics and \
                 partitions, deletions, settings, users and ACLs. If the survivors were cut off \
                 before the others failed, the records that those acknowledged meanwhile are lost too.",
        false => "No change is lost, because each one needed a survivor's vote.",
    }.into())?;
    let prospects = &plan.partitions;
    let mut others = prospects.partition_count;
    for (partitions, fate) in [
        (
            &prospects.without_copy,
            "No copy is left, so all records are lost",
        ),
        (
            &prospects.without_whole_copy,
            "No in-sync copy is left, so the last records may be lost",
        ),
        (
            &prospects.below_minimum,
            "An in-sync copy is left, but too few replicas for acks=all",
        ),
    ] {
        others -= partitions.len();
        if !partitions.is_empty() {
            let number = count(partitions.len(), "partition");
            line(format!("{fate}, in {number}: {}", first_of(partitions)))?;
        }
    }
    line(format!(
        "An in-sync copy and enough replicas are left in {}.",
        count(others, "partition")
    ))?;
    if !prospects.without_copy.is_empty() || !prospects.without_whole_copy.is_empty() {
        line("A partition without an in-sync copy waits for a lost node, or for `skidway cluster accept-loss`.".into())?;
    }
    Ok(())
}
