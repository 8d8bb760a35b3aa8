//! The tasks on each core that keep its partitions' copies in step: fetchers for those that it
//! follows, in-sync proposals for those that it leads, and reports on them all. A node alone runs
//! none of them.

mod backoff;
mod disk;
mod faults;
mod fetcher;
mod filling;
mod in_sync;
mod interval;
mod partition;
mod review;
mod session;
mod throttle;
mod usage;

use std::rc::Rc;
use std::sync::Arc;

use crate::controller::Controller;
use crate::host;
use crate::metadata::{Finding, ReplicaReport};
use crate::partition::ReplicaManager;
use crate::peer::Peers;
use crate::storage::PartitionId;
use throttle::FollowerThrottles;
pub use throttle::Throttle;

/// Waits until the controller knows of every copy that could not be opened, so that none of
/// them is elected.
pub async fn start(
    replicas: Rc<ReplicaManager>,
    controller: Controller,
    peers: Rc<Peers>,
    throttle: Arc<FollowerThrottles>,
) {
    if controller.disk().is_none() {
        return;
    }
    (replicas.lease).get_or_init(|| controller.lease().clone());
    let (mut faults, mut review) = (faults::Faults::default(), review::Review::default());
    faults.report(&replicas, &controller).await;
    review.report(&replicas, &controller).await;
    host::spawn(faults.watch(replicas.clone(), controller.clone()));
    host::spawn(review.watch(replicas.clone(), controller.clone()));
    host::spawn(disk::watch(replicas.clone(), controller.clone()));
    host::spawn(usage::measure(replicas.clone(), controller.clone()));
    host::spawn(in_sync::maintain(replicas.clone(), controller.clone()));
    host::spawn(fetcher::supervise(replicas, controller, peers, throttle));
}

fn report(id: PartitionId, finding: Finding) -> ReplicaReport {
    ReplicaReport {
        topic: id.topic,
        index: id.index,
        finding,
    }
}
