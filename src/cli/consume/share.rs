//! `--share`: the loop that acquires, prints and accepts.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::format::RecordFormat;
use super::session::catch_interruptions;
use super::{Arguments, parse_group};
use crate::cli::output::{Output, notice};
use crate::cli::properties::Properties;
use crate::protocol::messages::acknowledge_type::{ACCEPT, REJECT};
use crate::tools::client::{Cluster, ConfigResource, ShareConsumer};

/// The Java consumer's default.
const POLL_RECORDS: u16 = 500;
const RESET_SETTING: &str = "share.auto.offset.reset";

pub struct Sharing {
    group: String,
    topics: Vec<String>,
    limit: u64,
    patience: Duration,
    poll_records: u16,
    /// Accepted or rejected.
    taken: u64,
}

impl Sharing {
    pub fn new(arguments: &Arguments, client: &mut Properties) -> Result<Self> {
        refuse_flags(arguments)?;
        let group = parse_group(arguments, client)?
            .context("--share needs --group, the share group's name")?;
        let poll_records = client.parsed("max.poll.records", str::parse::<std::num::NonZeroU16>)?;
        Ok(Self {
            group,
            topics: arguments.topic.iter().map(|it| it.trim().into()).collect(),
            limit: arguments.limit(),
            patience: arguments.patience(),
            poll_records: poll_records.map_or(POLL_RECORDS, Into::into),
            taken: 0,
        })
    }

    /// Returns how many records were taken.
    pub fn run(
        mut self,
        mut cluster: Cluster,
        format: &RecordFormat,
        output: &mut Output,
    ) -> Result<u64> {
        (self.topics.iter()).try_for_each(|name| cluster.existing_topic(name).map(drop))?;
        self.warn_of_the_start(&mut cluster);
        let mut consumer = ShareConsumer::new(&cluster, &self.group, self.topics.clone());
        let result = self.print_records(&mut consumer, &mut cluster, format, output);
        // A broker that has been given up on is not waited for a second time.
        let failure = result.as_ref().err().and_then(|error| error.downcast_ref());
        if !failure.is_some_and(crate::tools::client::Error::is_retriable) {
            consumer.close();
        }
        result.map(|()| self.taken)
    }

    /// A user who may not see the offsets or the settings can still read.
    fn warn_of_the_start(&self, cluster: &mut Cluster) {
        let group = &self.group;
        let Ok(offsets) = cluster.start_offsets(group) else {
            return;
        };
        let is_new = |name: &&String| offsets.keys().all(|it| it.topic != **name);
        let Some(topic) = self.topics.iter().find(is_new) else {
            return;
        };
        let settings = cluster.describe_configs(&ConfigResource::Group(group.clone()));
        let setting = settings
            .into_iter()
            .flatten()
            .find(|it| it.name == RESET_SETTING);
        if setting
            .and_then(|it| it.value)
            .is_none_or(|value| value == "latest")
        {
            notice(format_args!(
                "Share group '{group}' is new to topic '{topic}', and starts with the records that are written \
                 from now on, unless its {RESET_SETTING} says otherwise. To read older ones, {}.",
                way_back(group, topic)
            ));
        }
    }

    fn print_records(
        &mut self,
        consumer: &mut ShareConsumer,
        cluster: &mut Cluster,
        format: &RecordFormat,
        output: &mut Output,
    ) -> Result<()> {
        let interrupted = catch_interruptions()?;
        let goes_on = |it: &Self| it.taken < it.limit && !interrupted.load(Ordering::Relaxed);
        let (started_at, mut active_at) = (Instant::now(), None);
        while goes_on(self) {
            let most = (self.limit - self.taken).min(self.poll_records.into());
            let Some(mut delivery) = consumer.poll(cluster, most as i32)? else {
                if active_at.is_none() && !consumer.has_partitions() {
                    ensure!(
                        started_at.elapsed() < cluster.options().retry_timeout,
                        "share group '{}' has given this member no partition; check that there are enough \
                         brokers for share.coordinator.state.topic.replication.factor",
                        self.group
                    );
                } else if active_at.get_or_insert_with(Instant::now).elapsed() >= self.patience {
                    break;
                }
                continue;
            };
            let printed = delivery.hold_during(|partitions| {
                let printed = partitions.iter_mut().try_for_each(|acquired| {
                    acquired.visit(|partition, batch, record, count| {
                        if !goes_on(self) {
                            return anyhow::Ok(None);
                        }
                        let is_printed =
                            format.print(partition, batch, record, Some(count), output)?;
                        self.taken += 1;
                        Ok(Some(if is_printed { ACCEPT } else { REJECT }))
                    })
                });
                // Only what has left this process is accepted, and a failed write does not say what has.
                let flushed = output.flush();
                if flushed.is_err() {
                    partitions.iter_mut().for_each(|it| it.forget_answers());
                }
                printed.and(flushed.map_err(Into::into))
            });
            match consumer.acknowledge(delivery) {
                Err(error) if ShareConsumer::outlives(&error) => {
                    notice(format_args!("Some records may be delivered again: {error}"));
                    printed?;
                }
                acknowledged => printed.and(acknowledged.map_err(Into::into))?,
            }
            active_at = Some(Instant::now());
        }
        Ok(())
    }
}

fn way_back(group: &str, topic: &str) -> String {
    format!(
        "stop its members and run `skidway groups --reset-offsets --share --group {group} --topic {topic} \
         --to-earliest --execute`"
    )
}

fn refuse_flags(it: &Arguments) -> Result<()> {
    let start = format!(
        "a share group has one start for all its members, which for a new group is the end of the log unless \
         its {RESET_SETTING} says otherwise; to move it, {}",
        way_back(
            it.group.as_deref().unwrap_or("GROUP"),
            it.topic.first().map_or("TOPIC", |it| it)
        )
    );
    let end = "the members share the records, so none knows when all are read; use --timeout-ms or --max-messages";
    let setting = |name| {
        format!("it is the group's setting {name}, which `skidway configs --alter --group` changes")
    };
    let (isolation, session) = (
        setting("share.isolation.level"),
        setting("share.session.timeout.ms"),
    );
    let refusals = [
        ("from-beginning", it.from_beginning, start.as_str()),
        ("offset", it.offset.is_some(), start.as_str()),
        ("since", it.since.is_some(), start.as_str()),
        ("last", it.last.is_some(), start.as_str()),
        ("until", it.until.is_some(), end),
        ("exit-at-end", it.exit_at_end, end),
        (
            "partition",
            it.partition.is_some(),
            "the group assigns the partitions",
        ),
        (
            "include",
            it.include.is_some(),
            "a share group's topics go by name; use --topic",
        ),
        (
            "isolation-level",
            it.reads_committed.is_some(),
            isolation.as_str(),
        ),
        (
            "session-timeout-ms",
            it.session_timeout_ms.is_some(),
            session.as_str(),
        ),
    ];
    match refusals.into_iter().find(|(_, is_given, _)| *is_given) {
        Some((flag, _, reason)) => bail!("--{flag} does not go with --share: {reason}"),
        None => Ok(()),
    }
}
