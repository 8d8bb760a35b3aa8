//! `skidway groups --json`. A description has all that the tables' views have between them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::describe::time_lag;
use super::{available, share, streams};
use crate::protocol::messages::ListedGroup;
use crate::tools::client::{Cluster, GroupDescription, GroupType, OffsetSpec};

pub fn listed(group: ListedGroup) -> Value {
    let known = |text: String| Some(text).filter(|text| !text.is_empty());
    json!({
        "group": group.group_id,
        "type": known(group.group_type),
        "protocol_type": known(group.protocol_type),
        "state": known(group.group_state),
    })
}

fn committed_offsets(cluster: &mut Cluster, group: &GroupDescription) -> Result<Vec<Value>> {
    let committed = cluster.commits(&group.id)?;
    let mut owners = BTreeMap::from_iter(committed.keys().map(|partition| (partition, None)));
    for member in &group.members {
        owners.extend(member.partitions.iter().map(|it| (it, Some(&member.id))));
    }
    let partitions = available(cluster, owners.keys().copied().cloned().collect())?;
    let ends = cluster.list_offsets(&partitions, OffsetSpec::Latest)?;
    let offsets = owners.into_iter().map(|(partition, owner)| {
        let (current, epoch) = committed.get(partition).copied().unzip();
        let end = ends.get(partition).copied();
        let both = current.zip(end);
        json!({
            "topic": partition.topic,
            "partition": partition.partition,
            "current_offset": current,
            "leader_epoch": epoch.filter(|epoch| epoch.is_some()),
            "log_end_offset": end,
            "lag": both.map(|(current, end)| end.since(current)),
            "time_lag_ms": both.and_then(|(current, end)| time_lag(cluster, partition, current, end)),
            "member_id": owner,
        })
    });
    Ok(offsets.collect())
}

pub fn described(cluster: &mut Cluster, mut group: GroupDescription) -> Result<Value> {
    group.members.sort_by(|left, right| left.id.cmp(&right.id));
    let is_share = group.group_type == GroupType::Share;
    let offsets = match is_share {
        true => share::offsets_as_json(cluster, &group.id)?,
        false => committed_offsets(cluster, &group)?,
    };
    let members = group.members.iter().map(|member| {
        let mut object = json!({
            "member_id": member.id,
            "instance_id": member.instance_id,
            "client_id": member.client_id,
            "host": member.host,
            "assignment": member.partitions,
            "epoch": group.epochs.map(|_| member.epoch),
            "target_assignment": group.epochs.filter(|_| !is_share).map(|_| &member.target),
        });
        if group.group_type == GroupType::Streams {
            object["process_id"] = json!(member.process_id);
            object["tasks"] = streams::tasks_as_json(&member.tasks);
            object["target_tasks"] = streams::tasks_as_json(&member.target_tasks);
        }
        object
    });
    Ok(json!({
        "group": group.id,
        "type": group.group_type,
        "state": group.state,
        "coordinator": cluster.retry(|cluster| cluster.coordinator(&group.id))?,
        "assignor": group.assignor,
        "group_epoch": group.epochs.map(|epochs| epochs.group),
        "target_assignment_epoch": group.epochs.map(|epochs| epochs.target),
        "members": Vec::from_iter(members),
        "offsets": offsets,
    }))
}
