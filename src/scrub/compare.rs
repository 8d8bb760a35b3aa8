//! Has replicas compare their committed records.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;
use futures_util::future::join_all;

use super::case::{Verdict, judge};
use super::schedule::LEAST_RATE;
use super::{DigestBatches, ask, in_background};
use crate::host;
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::shard::Shard;
use crate::storage::verify::describe;
use crate::storage::{Digest, Pace};

/// A follower learns the high watermark and stores its journaled batches within this.
const SETTLING: Duration = Duration::from_secs(1);

/// Gives the other in-sync replicas' answers, and the number of all replicas.
async fn ask_in_sync(
    shard: &Shard,
    partition: &Partition,
    digest: Digest,
    rate: Option<u64>,
) -> Option<(Vec<Option<Option<Digest>>>, usize)> {
    let (id, own) = (partition.log.id, shard.config.node_id);
    let state = (shard.replicas.state_of(id)).filter(|state| state.isr.contains(&own))?;
    let request = DigestBatches {
        topic: id.topic,
        partition: id.index,
        leader_epoch: state.leader_epoch,
        digest,
        rate,
    };
    let others = state.isr.iter().filter(|&&node| node != own);
    let answers = join_all(others.map(|&node| ask(shard, node, &request))).await;
    Some((answers, state.replicas.len()))
}

/// A leader has its followers read what it has just read.
pub async fn compare(shard: &Shard, partition: &Partition, digest: Option<Digest>, pace: Pace) {
    if let Some(digest) = digest.filter(|_| partition.check_leads().is_ok())
        && let Some((answers, _)) = ask_in_sync(shard, partition, digest, pace.rate).await
        && answers.iter().flatten().flatten().any(|it| *it != digest)
    {
        partition.log.dispute(digest.offsets());
    }
}

pub async fn answer_digest(
    shard: &Rc<Shard>,
    request: DigestBatches,
) -> Result<Option<Digest>, ErrorCode> {
    let image = shard.image();
    let topic = (image.topic_by_id(request.topic)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
    let at = shard.locate(topic, request.partition)?;
    let answer = move |owner: Rc<Shard>| async move {
        let partition = owner.replicas.replica(at.id)?;
        let (log, offsets) = (&partition.log, request.digest.offsets());
        let is_settled = || offsets.start < log.offsets().start || log.has_settled(&offsets);
        (log.changed.until_true(is_settled).or(host::sleep(SETTLING))).await;
        partition.check_leader_epoch(request.leader_epoch)?;
        let pace = Pace::at(request.rate.map(|rate| rate.max(LEAST_RATE)));
        let own = log.digest(offsets.clone(), pace).await;
        if own.is_some_and(|own| own != request.digest) {
            log.dispute(offsets);
        }
        Ok(own)
    };
    in_background(shard, at.core, answer).await
}

/// Each replica reads the disputed batches again, and judges only itself.
pub async fn settle_disputes(shard: &Shard, partition: &Partition) {
    let log = &partition.log;
    for offsets in log.disputes() {
        let verdict = async {
            let own = log.digest(offsets.clone(), Pace::default()).await?;
            let (answers, replicas) = ask_in_sync(shard, partition, own, None).await?;
            Some(judge(own, &answers, replicas))
        };
        let (directory, range) = (log.directory.display(), describe(&offsets));
        match verdict.await {
            Some(Verdict::Open) => continue,
            Some(Verdict::Outvoted) => {
                tracing::error!(
                    "{directory}: most replicas agree on other records among {range}, so this copy is wrong"
                );
                log.note_outvoted();
            }
            Some(Verdict::Agreed) => {
                tracing::info!("{directory}: the in-sync replicas agree on {range}")
            }
            None => {}
        }
        log.end_dispute(&offsets);
    }
}
