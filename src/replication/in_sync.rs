//! Carries a core's proposals for in-sync sets to the controller, many to a request.

use std::rc::Rc;

use futures_lite::FutureExt;

use super::interval::{self, ReviewInterval};
use crate::controller::Controller;
use crate::host;
use crate::metadata::IsrChange;
use crate::partition::{Partition, ReplicaManager};
use crate::storage::PartitionId;

pub async fn maintain(replicas: Rc<ReplicaManager>, controller: Controller) {
    let leader = (replicas.config.node_id, controller.lease().broker_epoch());
    let mut interval = ReviewInterval::default();
    while !replicas.is_stopping() {
        let now = host::now();
        let propose = |(id, partition): (PartitionId, Option<Rc<Partition>>)| {
            let partition = partition?;
            let proposal = partition.propose(now)?;
            let change = IsrChange {
                topic: id.topic,
                index: id.index,
                leader_epoch: proposal.leader_epoch,
                partition_epoch: proposal.partition_epoch,
                isr: [leader].into_iter().chain(proposal.followers).collect(),
            };
            Some((partition, change))
        };
        let (partitions, changes): (Vec<_>, Vec<_>) =
            replicas.held().into_iter().filter_map(propose).unzip();
        if !changes.is_empty() {
            // With the outcome unknown the proposals stay pending, which is the safe side.
            let Ok(codes) = controller.alter_isr(changes).await else {
                return;
            };
            partitions.iter().for_each(|it| it.settle_proposal());
            if codes.iter().any(|code| code.is_error()) {
                host::sleep(interval::SHORTEST).await;
            }
        }
        let passed = async {
            interval.wait(&replicas).await;
        };
        replicas.expandable().or(passed).await;
    }
}
