//! Has running nodes check their own files, all at once.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Arguments, Checked, Terminal};
use crate::cli::output::joined;
use crate::scrub::{StartVerifying, Verified};

const POLL: Duration = Duration::from_millis(100);

pub(super) fn verify(arguments: &Arguments, terminal: &mut Terminal) -> Result<Vec<Checked>> {
    let mut cluster = arguments.connection.connect()?;
    let mut nodes = cluster.brokers()?;
    if let Some(node) = arguments.node {
        ensure!(
            nodes.contains(&node),
            "node {node} is not running; the nodes that run are {}",
            joined(&nodes, ", ")
        );
        nodes = vec![node];
    }
    let request = StartVerifying {
        topic: arguments.topic.clone(),
        remedy: arguments.remedy(),
    };
    let mut running = BTreeMap::new();
    for node in nodes {
        running.insert(node, (cluster.ask(node, &request)?, Verified::default()));
    }
    let is_cluster = running.len() > 1;
    while running.values().any(|(_, report)| !report.is_over) {
        std::thread::sleep(POLL);
        for (&node, (question, report)) in running.iter_mut().filter(|it| !it.1.1.is_over) {
            *report = cluster.ask(node, question)?;
            for line in std::mem::take(&mut report.findings) {
                terminal.show(node, is_cluster, line);
            }
        }
        let reports = || running.values().map(|(_, report)| report);
        let done = reports().map(|it| it.totals.bytes).sum();
        terminal.advance(
            done,
            reports().map(|it| it.expected_bytes).sum::<u64>().max(done),
        );
    }
    let checked = |(node, (_, report)): (_, (_, Verified))| Checked {
        node,
        totals: report.totals,
        metadata_damage: None,
    };
    Ok(running.into_iter().map(checked).collect())
}
