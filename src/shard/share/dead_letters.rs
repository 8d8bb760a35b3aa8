//! Writes the records that a group has given up to its dead-letter topic, however long that takes.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;

use super::partition::SharePartition;
use crate::batch::{self, Rules};
use crate::host;
use crate::metadata::{Change, NewTopic, Topic};
use crate::protocol::messages::{PartitionProduceData, ProduceRequest, TopicProduceData};
use crate::protocol::{ErrorCode, Refusal};
use crate::shard::Shard;
use crate::shard::produce::Appends;
use crate::share::{DeadLetter, Origin, compose};
use crate::storage::{Append, Durability, Isolation};

const LETTERS_PER_ROUND: usize = 1000;
const READ_BYTES: usize = 1 << 20;
/// Below the patience of a link to another node.
const PRODUCE_TIMEOUT_MS: i32 = 2000;
const PRODUCE_VERSION: i16 = 11;
const STORE_PATIENCE: Duration = Duration::from_secs(5);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(20);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const ENABLE: &str = "errors.deadletterqueue.group.enable";

impl SharePartition {
    pub(super) async fn forward_dead_letters(self: Rc<Self>) {
        let (mut delay, mut warned_at) = (FIRST_RETRY_DELAY, None);
        while self.check_current().is_ok() {
            let rules = self.rules();
            let waiting = self.change(&rules, |window, _| window.dead_letters(LETTERS_PER_ROUND));
            let Some((letters, ticket)) = waiting.filter(|(letters, _)| !letters.is_empty()) else {
                break;
            };
            // Only the store knows whether a successor has had these records accepted.
            if self.await_stored(ticket, STORE_PATIENCE).await.is_err() {
                continue;
            }
            let sent = match rules.has_dead_letters {
                true => self.send(&letters).await,
                false => Ok(letters.len()),
            };
            match sent {
                Ok(_) if ticket.generation != self.generation.get() => {}
                Ok(count) => {
                    delay = FIRST_RETRY_DELAY;
                    self.change(&rules, |window, tally| {
                        tally.dead_lettered += count as u64 * u64::from(rules.has_dead_letters);
                        window.archive(&letters[..count]);
                    });
                }
                Err(error) => {
                    if delay == LONGEST_RETRY_DELAY
                        && warned_at.is_none_or(|at| host::since(at) >= WARNING_INTERVAL)
                    {
                        let (group, offset) = (&self.key.group, letters[0].offset);
                        let log = self.partition.log.directory.display();
                        tracing::warn!(
                            "share group {group:?} keeps offset {offset} of {log} until its dead letter is stored: {error:#}"
                        );
                        warned_at = Some(host::now());
                    }
                    host::sleep(delay).await;
                    delay = LONGEST_RETRY_DELAY.min(2 * delay);
                }
            }
        }
        self.is_forwarding.set(false);
    }

    /// Says how many of the first letters are stored.
    async fn send(&self, letters: &[DeadLetter]) -> Result<usize> {
        let (shard, image) = (&self.shard, self.shard.image());
        let delivery = &image.group_config(&self.key.group).delivery;
        let source = image
            .topic_by_id(self.key.topic)
            .context("its topic is gone")?;
        let name =
            (delivery.dead_letter_topic.as_ref()).context("the group's settings have changed")?;
        let target = shard.dead_letter_topic(name).await?;
        let mut batches = Bytes::new();
        if delivery.copies_dead_letters {
            let from = letters[0].offset.max(self.partition.offsets().start);
            let reader = self.partition.log.reader(Isolation::End);
            batches = reader.read(from, READ_BYTES, true).await?.into_bytes();
        }
        let origin = Origin {
            group: &self.key.group,
            topic: &source.name,
            index: self.key.index,
            batches: &batches,
            expansion_limit: shard.config.stored_decompression_limit(shard.cores()),
        };
        let bytes_max = target
            .config
            .max_message_bytes
            .min(target.config.segment_bytes);
        let (batch, count) = compose(&origin, letters, bytes_max as usize, host::now_ms());
        let index = self.key.index % target.partitions.len() as i32;
        let produced = shard.produce_dead_letters(&target, index, batch).await;
        produced.with_context(|| format!("cannot write to {name}-{index}"))?;
        Ok(count)
    }
}

fn explain(Refusal { code, message }: Refusal) -> anyhow::Error {
    anyhow!("{code} {message}")
}

impl Shard {
    async fn dead_letter_topic(&self, name: &str) -> Result<Arc<Topic>> {
        if self.image().config().dead_letter_auto_create && self.image().topic(name).is_none() {
            let new = NewTopic {
                settings: vec![(ENABLE.into(), Some("true".into()))],
                ..NewTopic::with_defaults(name)
            };
            let create = move |image: &_| Change::on(image, |it| it.create_topic(new.clone()));
            let controller = self.shares.controller().map_err(explain)?;
            match controller.change(create).await.flatten() {
                Err(refusal) if refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS => {
                    return Err(explain(refusal).context(format!("cannot create {name}")));
                }
                _ => {}
            }
        }
        let topic = self.image().topic(name).cloned();
        let topic =
            topic.with_context(|| format!("create the topic {name}, with {ENABLE}=true"))?;
        ensure!(
            topic.config.takes_dead_letters,
            "set {ENABLE}=true on the topic {name}"
        );
        Ok(topic)
    }

    /// As a producer with `acks=all` would.
    async fn produce_dead_letters(
        self: &Rc<Self>,
        topic: &Topic,
        index: i32,
        batch: Bytes,
    ) -> Result<()> {
        let (leader, now_ms) = (topic.partitions[index as usize].leader, host::now_ms());
        if leader != self.config.node_id {
            let request = ProduceRequest {
                transactional_id: None,
                acks: -1,
                timeout_ms: PRODUCE_TIMEOUT_MS,
                topic_data: vec![TopicProduceData {
                    name: topic.name.to_string(),
                    topic_id: topic.id,
                    partition_data: vec![PartitionProduceData {
                        index,
                        records: batch.into(),
                    }],
                }],
            };
            let answer = self
                .peers
                .call(&self.image(), leader, PRODUCE_VERSION, &request)
                .await?;
            let mut answers = answer
                .responses
                .into_iter()
                .flat_map(|it| it.partition_responses);
            let answer = answers.next().context("its leader has not answered")?;
            let message = answer.error_message.unwrap_or_default();
            ensure!(
                !answer.error_code.is_error(),
                "{} {message}",
                answer.error_code
            );
            return Ok(());
        }
        let rules: Rules = self.config.batch_rules(&topic.config, self.cores(), true);
        let batch = batch::check(batch, &rules, now_ms)
            .map_err(|it| anyhow!("{} {}", it.code, it.message))?;
        let append = Append {
            batch,
            durability: Durability::Synced,
            is_internal: false,
            owns_allocation: false,
        };
        let (at, mut appends) = (self.locate(topic, index)?, Appends::default());
        self.open_first([at]).await;
        appends.push((0, 0), at, append, None);
        for core in appends.submit(self, now_ms, Some(now_ms + i64::from(PRODUCE_TIMEOUT_MS))) {
            core.await
                .into_iter()
                .try_for_each(|(_, receipt)| receipt.map(drop))?;
        }
        Ok(())
    }
}
