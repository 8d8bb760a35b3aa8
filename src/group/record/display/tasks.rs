//! The values of streams groups, whose members are assigned tasks.

use super::{Shown, braced, quoted_or_null};
use crate::group::record::{HeldTasks, StoredStreamsMember, StoredTasks, StreamsProtocol};
use crate::protocol::messages::{InternalTopic, TaskAssignment, TaskIds, Topology};

impl Shown for StreamsProtocol {
    fn member(member: &StoredStreamsMember) -> String {
        let endpoint = (member.user_endpoint.as_ref()).map(|it| format!("{}:{}", it.host, it.port));
        let tags = member.client_tags.iter();
        format!(
            "protocol=streams instance_id={} rack={} client_id={:?} host={:?} process_id={:?} \
             topology_epoch={} endpoint={} tags={} rebalance_timeout_ms={}",
            quoted_or_null(&member.instance_id),
            quoted_or_null(&member.rack_id),
            member.client_id,
            member.client_host,
            member.process_id,
            member.topology_epoch,
            quoted_or_null(&endpoint),
            braced(tags.map(|it| format!("{:?}:{:?}", it.key, it.value))),
            member.rebalance_timeout_ms,
        )
    }

    fn target(target: &TaskAssignment) -> String {
        let shown = |it: &TaskIds| format!("{:?}:{:?}", it.subtopology_id, it.partitions);
        by_role(
            [
                &target.active_tasks,
                &target.standby_tasks,
                &target.warmup_tasks,
            ],
            shown,
        )
    }

    fn current(current: &StoredTasks) -> String {
        let shown = |it: &HeldTasks| format!("{:?}:{:?}", it.subtopology_id, it.partitions);
        let state = match current.state {
            1 => "stable",
            2 => "revoking",
            3 => "waiting",
            _ => "unknown",
        };
        format!(
            "epoch={} previous_epoch={} state={state} {} revoking=({})",
            current.epoch,
            current.previous_epoch,
            by_role([&current.active, &current.standby, &current.warmup], shown),
            by_role(
                [
                    &current.revoking_active,
                    &current.revoking_standby,
                    &current.revoking_warmup
                ],
                shown
            ),
        )
    }

    fn own(record: Option<Topology>) -> (String, Option<String>) {
        fn names(topics: &[InternalTopic]) -> Vec<&String> {
            topics.iter().map(|it| &it.name).collect()
        }
        let value = record.map(|topology| {
            let parts = topology.subtopologies.iter().map(|it| {
                format!(
                    "{:?}:(sources={:?} repartition_sources={:?} repartition_sinks={:?} changelogs={:?})",
                    it.subtopology_id,
                    it.source_topics,
                    names(&it.repartition_source_topics),
                    it.repartition_sink_topics,
                    names(&it.state_changelog_topics),
                )
            });
            format!("epoch={} subtopologies={}", topology.epoch, braced(parts))
        });
        ("topology".to_owned(), value)
    }
}

fn by_role<T>(lists: [&Vec<T>; 3], shown: impl Fn(&T) -> String) -> String {
    let [active, standby, warmup] = lists.map(|list| braced(list.iter().map(&shown)));
    format!("active={active} standby={standby} warmup={warmup}")
}
