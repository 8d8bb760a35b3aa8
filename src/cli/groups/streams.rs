//! The members of a Streams group, which have tasks where others have partitions.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::output::{Output, cell, joined};
use crate::protocol::messages::{TaskAssignment, TaskIds};
use crate::tools::client::GroupDescription;

pub fn members(group: &GroupDescription, verbose: bool, output: &mut Output) -> Result<()> {
    let titles = [
        "GROUP",
        "MEMBER",
        "PROCESS",
        "HOST",
        "CLIENT-ID",
        "ACTIVE-TASKS",
        "STANDBY-TASKS",
        "WARMUP-TASKS",
    ];
    let more = [
        "MEMBER-EPOCH",
        "TARGET-ACTIVE-TASKS",
        "TARGET-STANDBY-TASKS",
    ];
    let titles = titles
        .into_iter()
        .chain(more.into_iter().filter(|_| verbose));
    let rows = group.members.iter().map(|member| {
        let names = [
            &group.id,
            &member.id,
            &member.process_id,
            &member.host,
            &member.client_id,
        ];
        let mut row = Vec::from(names.map(|name| cell(Some(name))));
        let (now, target) = (&member.tasks, &member.target_tasks);
        row.extend([&now.active_tasks, &now.standby_tasks, &now.warmup_tasks].map(|it| listed(it)));
        if verbose {
            row.extend([
                member.epoch.to_string(),
                listed(&target.active_tasks),
                listed(&target.standby_tasks),
            ]);
        }
        row
    });
    let columns = Vec::from_iter(titles.map(|title| (title, 15)));
    Ok(output.table(&columns, &Vec::from_iter(rows))?)
}

/// As in `0:0,1;1:2`.
fn listed(tasks: &[TaskIds]) -> String {
    let each = tasks
        .iter()
        .map(|it| format!("{}:{}", it.subtopology_id, joined(&it.partitions, ",")));
    cell(Some(joined(each, ";")))
}

pub fn tasks_as_json(tasks: &TaskAssignment) -> Value {
    let objects = |tasks: &[TaskIds]| {
        let each = tasks.iter().flat_map(|it| {
            (it.partitions.iter())
                .map(|partition| json!({"subtopology": it.subtopology_id, "partition": partition}))
        });
        Vec::from_iter(each)
    };
    json!({
        "active": objects(&tasks.active_tasks),
        "standby": objects(&tasks.standby_tasks),
        "warmup": objects(&tasks.warmup_tasks),
    })
}
