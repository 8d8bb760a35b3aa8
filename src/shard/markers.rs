//! Carries transactions' markers to the cores and the nodes that lead their partitions.

use std::rc::Rc;

use super::Shard;
use crate::batch::Marker;
use crate::host;
use crate::ids::LeaderEpoch;
use crate::metadata::{SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::partition::MarkerOrigin;
use crate::protocol::ErrorCode;
use crate::protocol::messages::WritableTxnMarker;
use crate::txn::TransactionVersion;

/// The sender tries again, and meanwhile its other markers need not wait.
const REPLICATION_TIMEOUT_MS: i64 = 2000;

impl Shard {
    /// From now on this core writes the markers of the transactions that it decides.
    pub async fn start_delivering_markers(self: Rc<Self>) {
        let transactions = self.coordinators.transactions.clone();
        host::spawn(transactions.deliver_markers(async move |node, marker| {
            if node == self.config.node_id {
                return self.write_markers(&[marker]).await;
            }
            let (markers, image) = (&self.coordinators.markers, self.replicas.applied());
            markers.send(&self.peers, image, node, marker).await
        }));
    }

    /// Gives a code for each partition of each marker, once every in-sync replica has synced it.
    pub async fn write_markers(self: &Rc<Self>, markers: &[WritableTxnMarker]) -> Vec<ErrorCode> {
        let mut writes = Vec::new();
        for given in markers {
            let marker = Marker {
                producer_id: given.producer_id,
                producer_epoch: given.producer_epoch,
                is_commit: given.transaction_result,
                coordinator_epoch: given.coordinator_epoch,
            };
            let version = TransactionVersion::of_number(given.transaction_version);
            let origin = MarkerOrigin {
                serial: given.serial,
                is_bumped: version == TransactionVersion::Two,
            };
            for topic in &given.topics {
                for (slot, &index) in topic.partition_indexes.iter().enumerate() {
                    let location = match &*topic.name {
                        _ if marker.producer_id.is_none() || marker.producer_epoch.is_none() => {
                            Err(ErrorCode::INVALID_REQUEST)
                        }
                        TRANSACTIONS_TOPIC | SHARE_STATE_TOPIC => {
                            Err(ErrorCode::INVALID_TOPIC_EXCEPTION)
                        }
                        name => self.locate_by_name(name, index),
                    };
                    // Serials are remembered only within one leader epoch.
                    let leader_epoch = *topic.leader_epochs.get(slot).unwrap_or(&LeaderEpoch::NONE);
                    writes.push((location, (marker, origin, leader_epoch)));
                }
            }
        }
        let written = self.scatter(
            writes,
            |owner, id, (marker, origin, leader_epoch)| {
                let partition = owner.replicas.partition(id)?;
                partition.check_leader_epoch(leader_epoch)?;
                partition.check_enough_replicas()?;
                let groups = &owner.coordinators.groups;
                let appended = groups.append_marker(id, &partition, marker, origin)?;
                Ok((partition, appended, host::now_ms() + REPLICATION_TIMEOUT_MS))
            },
            |(partition, appended, deadline_ms)| async move {
                partition.acknowledged(appended).await?;
                Ok(partition.replicated(appended, deadline_ms).await?)
            },
        );
        let results = written.await.into_iter();
        Vec::from_iter(results.map(|result| result.err().unwrap_or_default()))
    }
}
