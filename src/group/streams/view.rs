//! A streams group as it is described.

use super::layout::Survey;
use super::task::by_role;
use super::{Streams, assignor};
use crate::group::Topics;
use crate::group::modern::{Protocol, sorted};
use crate::group::record::StreamsProtocol;
use crate::protocol::messages::{
    DescribedStreamsGroup, DescribedStreamsMember, DescribedSubtopology, DescribedTopology,
    InternalTopic, Topology,
};

impl Streams {
    pub fn description(&self, group_id: &str, topics: &impl Topics) -> DescribedStreamsGroup {
        let members = self.stored.members().iter().map(|(id, member)| {
            let current = self.stored.current(id);
            let (member, report) = (member.clone(), self.live.reports.of(id));
            let report = report.cloned().unwrap_or_default();
            DescribedStreamsMember {
                member_id: id.to_string(),
                member_epoch: current.epoch,
                instance_id: member.instance_id,
                rack_id: member.rack_id,
                client_id: member.client_id,
                client_host: member.client_host,
                topology_epoch: member.topology_epoch,
                process_id: member.process_id,
                user_endpoint: member.user_endpoint,
                client_tags: member.client_tags,
                task_offsets: report.offsets,
                task_end_offsets: report.end_offsets,
                assignment: by_role(current.assigned.keys()),
                target_assignment: by_role(self.stored.target(id)),
                is_classic: false,
            }
        });
        let blank = Topology::default();
        let topology = self.topology().map_or(&blank, |it| &it.sorted);
        DescribedStreamsGroup {
            group_id: group_id.to_owned(),
            group_state: StreamsProtocol::state(self).to_owned(),
            group_epoch: self.stored.epoch(),
            assignment_epoch: self.assignment_epoch(),
            topology: Some(describe(topology, topics)),
            members: members.collect(),
            assignor_name: Some(assignor::NAME.to_owned()),
            ..Default::default()
        }
    }
}

/// Once all the topics are as they must be, the internal ones show their partition counts.
fn describe(topology: &Topology, topics: &impl Topics) -> DescribedTopology {
    let is_ready = Survey::of(topology, topics).outcome.is_ok();
    let counted = |internal: &[InternalTopic]| {
        let mut all = internal.to_vec();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        for topic in all.iter_mut().filter(|_| is_ready) {
            let found = topics.by_name(&topic.name);
            topic.partitions = found.map_or(0, |it| it.partition_count as i32);
        }
        all
    };
    let parts = topology
        .subtopologies
        .iter()
        .map(|part| DescribedSubtopology {
            subtopology_id: part.subtopology_id.clone(),
            source_topics: sorted(&part.source_topics),
            repartition_sink_topics: sorted(&part.repartition_sink_topics),
            state_changelog_topics: counted(&part.state_changelog_topics),
            repartition_source_topics: counted(&part.repartition_source_topics),
        });
    DescribedTopology {
        epoch: topology.epoch,
        subtopologies: Some(parts.collect()),
    }
}
