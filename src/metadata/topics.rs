//! Deciding on new topics, more partitions and deletions.

use std::sync::Arc;

use uuid::Uuid;

use super::placement::Placer;
use super::{Change, Image, PartitionState, Record, Refusal, Topic};
use crate::config::{self, BrokerConfig, ConfigError, Settings, TopicConfig};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub const SHARE_STATE_TOPIC: &str = "__share_group_state";
pub const METADATA_TOPIC: &str = "__cluster_metadata";
const NAME_LENGTH_MAX: usize = 249;

pub fn is_internal(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC | SHARE_STATE_TOPIC)
}

/// An internal topic in which this broker's coordinators keep their state.
pub(super) struct StateTopic {
    holds: &'static str,
    partition_count: usize,
    pub replication_factor: usize,
    segment_bytes: u32,
}

impl StateTopic {
    pub fn named(name: &str, config: &BrokerConfig) -> Option<Self> {
        match name {
            OFFSETS_TOPIC => Some(Self {
                holds: "every group's offsets",
                partition_count: config.offsets_topic_num_partitions as usize,
                replication_factor: config.offsets_topic_replication_factor as usize,
                segment_bytes: config.offsets_topic_segment_bytes,
            }),
            TRANSACTIONS_TOPIC => Some(Self {
                holds: "the state of every transaction",
                partition_count: config.transaction_topic_num_partitions as usize,
                replication_factor: config.transaction_topic_replication_factor as usize,
                segment_bytes: config.transaction_topic_segment_bytes,
            }),
            SHARE_STATE_TOPIC => Some(Self {
                holds: "the progress of every share group",
                partition_count: config.share_topic_num_partitions as usize,
                replication_factor: config.share_topic_replication_factor as usize,
                segment_bytes: config.share_topic_segment_bytes,
            }),
            _ => None,
        }
    }
}

/// A valid name is safe as part of a directory's name.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let fault = match name {
        "" => "the empty string is not allowed".into(),
        "." | ".." => format!("'{name}' is not allowed"),
        _ if name.len() > NAME_LENGTH_MAX => {
            format!("it is longer than the max allowed length {NAME_LENGTH_MAX}")
        }
        _ if !name.bytes().all(is_legal) => format!(
            "'{}' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'",
            name.escape_debug()
        ),
        _ => return Ok(()),
    };
    let reason = format!("Topic name is invalid: {fault}");
    Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, reason))
}

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub id: Uuid,
    pub name: String,
    /// -1 means the broker's default.
    pub partition_count: i32,
    /// -1 means the broker's default.
    pub replication_factor: i16,
    /// Partition indexes with their replicas, instead of the two counts.
    pub assignments: Vec<(i32, Vec<NodeId>)>,
    pub settings: Vec<(String, Option<String>)>,
}

impl NewTopic {
    /// With the broker's defaults, which for the coordinators' topics are settings of their own.
    pub fn with_defaults(name: &str) -> Self {
        Self {
            id: super::id::random(),
            name: name.into(),
            partition_count: -1,
            replication_factor: -1,
            assignments: Vec::new(),
            settings: Vec::new(),
        }
    }
}

pub(super) fn bad_assignment(message: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message)
}

pub(super) fn bad_config(error: ConfigError) -> Refusal {
    Refusal::new(ErrorCode::INVALID_CONFIG, error)
}

impl Change {
    pub fn create_topic(&mut self, new: NewTopic) -> Result<Arc<Topic>, Refusal> {
        self.check_name_is_free(&new.name)?;
        let overrides = self.initial_overrides(&new)?;
        let partitions = if new.assignments.is_empty() {
            self.place_new(&new)?
        } else {
            self.assign_new(&new)?
        };
        let NewTopic { id, name, .. } = new;
        self.push(Record::TopicCreated {
            id,
            name,
            partitions,
            overrides,
        });
        let created = self.image.topic_by_id(id).cloned();
        Ok(created.expect("it was just created"))
    }

    /// Brings the topic up to `count` partitions.
    pub fn create_partitions(
        &mut self,
        name: &str,
        count: i32,
        assignments: Option<Vec<Vec<NodeId>>>,
    ) -> Result<(), Refusal> {
        let topic = self.existing_topic(name)?;
        if let Some(StateTopic { holds, .. }) = StateTopic::named(name, &self.image.config) {
            let reason = format!("The partition count of {name} cannot change: it places {holds}.");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        let current = topic.partitions.len();
        let added = (count.max(0) as usize).saturating_sub(current);
        if added == 0 {
            let reason = match count == current as i32 {
                true => format!("Topic already has {current} partition(s)."),
                false => format!(
                    "The topic {name} currently has {current} partition(s); {count} would not be an increase."
                ),
            };
            return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, reason));
        }
        let factor = (topic.partitions.first()).map_or(1, PartitionState::replication_factor);
        self.check_room_for(added)?;
        let partitions = match assignments {
            None => self.place(added, factor, &topic.partitions)?,
            Some(lists) if lists.len() == added => self.assign(lists, factor)?,
            Some(lists) => {
                return Err(bad_assignment(format!(
                    "Attempted to add {added} additional partition(s), but only {} assignment(s) were specified.",
                    lists.len()
                )));
            }
        };
        let id = topic.id;
        self.push(Record::PartitionsAdded { id, partitions });
        Ok(())
    }

    pub fn delete_topic(&mut self, id: Uuid) -> Result<Arc<Topic>, Refusal> {
        let unknown = || Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, "No topic has this id.");
        let topic = self.image.topic_by_id(id).ok_or_else(unknown)?.clone();
        if let Some(StateTopic { holds, .. }) = StateTopic::named(&topic.name, &self.image.config) {
            let reason = format!("{} cannot be deleted: it holds {holds}.", topic.name);
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        self.push(Record::TopicDeleted { id });
        Ok(topic)
    }

    pub fn existing_topic(&self, name: &str) -> Result<Arc<Topic>, Refusal> {
        self.image.existing_topic(name).cloned()
    }

    fn check_name_is_free(&self, name: &str) -> Result<(), Refusal> {
        check_topic_name(name)?;
        let reason = if name == METADATA_TOPIC {
            let reason = format!("Creation of internal topic {name} is prohibited.");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        } else if self.image.topic(name).is_some() {
            let reason = format!("Topic '{name}' already exists.");
            return Err(Refusal::new(ErrorCode::TOPIC_ALREADY_EXISTS, reason));
        } else if let Some(other) = self.image.colliding_name(name) {
            format!("Topic '{name}' collides with existing topic: {other}")
        } else if let real = name.replace('.', "_")
            && is_internal(&real)
            && real != name
        {
            // Otherwise this topic would keep the real one from ever being created.
            format!("Topic '{name}' collides with {real}")
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, reason))
    }

    fn initial_overrides(&self, new: &NewTopic) -> Result<Settings, Refusal> {
        let mut overrides = Settings::new();
        let min_isr = match &*new.name {
            TRANSACTIONS_TOPIC => Some(self.image.config.transaction_topic_min_isr),
            SHARE_STATE_TOPIC => Some(self.image.config.share_topic_min_isr),
            _ => None,
        };
        if let Some(min_isr) = min_isr {
            overrides.insert("min.insync.replicas".into(), min_isr.to_string());
            overrides.insert("unclean.leader.election.enable".into(), "false".into());
        }
        if let Some(StateTopic { segment_bytes, .. }) =
            StateTopic::named(&new.name, &self.image.config)
        {
            overrides.insert("cleanup.policy".into(), "compact".into());
            overrides.insert("compression.type".into(), "producer".into());
            overrides.insert("segment.bytes".into(), segment_bytes.to_string());
        }
        // Its records add to each other, so only its coordinators may remove any.
        if new.name == SHARE_STATE_TOPIC {
            overrides.insert("cleanup.policy".into(), "delete".into());
            overrides.insert("retention.ms".into(), "-1".into());
            overrides.insert("retention.bytes".into(), "-1".into());
        }
        for (name, value) in &new.settings {
            let setting = config::topic_setting(name).map_err(bad_config)?;
            let Some(value) = value else {
                let reason = format!("Null value not supported for topic configs: {name}");
                return Err(bad_config(ConfigError(reason)));
            };
            overrides.insert(name.clone(), setting.check(value).map_err(bad_config)?);
        }
        TopicConfig::check_together(&overrides, &self.image.broker_settings).map_err(bad_config)?;
        Ok(overrides)
    }

    fn place_new(&self, new: &NewTopic) -> Result<Vec<PartitionState>, Refusal> {
        let config = &self.image.config;
        let state_topic = StateTopic::named(&new.name, config);
        let factor = match new.replication_factor {
            -1 if let Some(topic) = &state_topic => topic
                .replication_factor
                .min(self.image.uncordoned().count().max(1)),
            -1 => config.default_replication_factor as usize,
            factor @ 1.. => factor as usize,
            _ => {
                let reason =
                    "Replication factor must be larger than 0, or -1 to use the default value.";
                return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
            }
        };
        let count = match new.partition_count {
            // Groups and transactions must work even on a broker that is at its limit.
            -1 if let Some(topic) = &state_topic => {
                return self.place(topic.partition_count, factor, &[]);
            }
            -1 => config.num_partitions as usize,
            count @ 1.. => count as usize,
            _ => {
                let reason = "Number of partitions was set to an invalid non-positive value.";
                return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, reason));
            }
        };
        self.check_room_for(count)?;
        self.place(count, factor, &[])
    }

    fn assign_new(&self, new: &NewTopic) -> Result<Vec<PartitionState>, Refusal> {
        if new.replication_factor != -1 || new.partition_count != -1 {
            let reason = "A manual partition assignment was specified, but the partition count and \
                          the replication factor were not both set to -1.";
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        self.check_room_for(new.assignments.len())?;
        let mut assignments = new.assignments.clone();
        assignments.sort();
        let (indexes, lists): (Vec<_>, Vec<_>) = assignments.into_iter().unzip();
        if !indexes.into_iter().eq(0..lists.len() as i32) {
            let reason = "partitions should be a consecutive 0-based integer sequence";
            return Err(bad_assignment(reason));
        }
        let factor = lists[0].len();
        self.assign(lists, factor)
    }

    fn check_room_for(&self, count: usize) -> Result<(), Refusal> {
        let (present, most) = (self.image.partition_count, self.image.config.max_partitions);
        if count <= most.saturating_sub(present) {
            return Ok(());
        }
        Err(Refusal::new(
            ErrorCode::POLICY_VIOLATION,
            format!(
                "Cannot add {count} partition(s) to the {present} that exist: skidway.max.partitions is {most}."
            ),
        ))
    }

    /// Round the brokers, carrying on from where the last topic stopped.
    fn place(
        &self,
        count: usize,
        factor: usize,
        earlier: &[PartitionState],
    ) -> Result<Vec<PartitionState>, Refusal> {
        let brokers = self.image.brokers();
        if factor > brokers.len() {
            return Err(Refusal::new(
                ErrorCode::INVALID_REPLICATION_FACTOR,
                format!(
                    "Unable to replicate the partition {factor} time(s): The target replication factor of \
                     {factor} cannot be reached because only {} broker(s) are registered.",
                    brokers.len()
                ),
            ));
        }
        let open = self.image.uncordoned().count();
        if factor > open {
            let reason = format!(
                "Unable to replicate the partition {factor} time(s): only {open} broker(s) take \
                 replicas, and the others are drained or retired."
            );
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
        }
        let placer = Placer::new(&self.image);
        if placer.active_count() == 0 {
            let reason = "Unable to place the partition: all brokers are currently fenced.";
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
        }
        let start = self.image.partitions_ever_created;
        let lists = placer
            .place(start..start + count, factor, earlier)
            .into_iter();
        lists.map(|replicas| self.new_partition(replicas)).collect()
    }

    fn new_partition(&self, replicas: Vec<NodeId>) -> Result<PartitionState, Refusal> {
        let mut isr = replicas.clone();
        isr.retain(|id| self.image.is_active(*id));
        let all_fenced = "All brokers specified in the manual partition assignment are fenced.";
        Ok(PartitionState {
            leader: *isr.first().ok_or_else(|| bad_assignment(all_fenced))?,
            replicas,
            isr,
            ..PartitionState::default()
        })
    }

    fn assign(
        &self,
        lists: Vec<Vec<NodeId>>,
        factor: usize,
    ) -> Result<Vec<PartitionState>, Refusal> {
        let fault = |replicas: &Vec<_>| {
            (self.image.assignment_fault(replicas, factor))
                .or_else(|| self.image.cordon_fault(replicas))
        };
        if let Some(fault) = lists.iter().find_map(fault) {
            let reason = format!("The manual partition assignment includes {fault}.");
            return Err(bad_assignment(reason));
        }
        let is_pinned = self.image.plans_moves();
        let states = lists
            .into_iter()
            .map(|replicas| self.new_partition(replicas));
        states
            .map(|state| {
                Ok(PartitionState {
                    is_pinned,
                    ..state?
                })
            })
            .collect()
    }
}

impl Image {
    pub fn existing_topic(&self, name: &str) -> Result<&Arc<Topic>, Refusal> {
        self.topic(name).ok_or_else(|| {
            let reason = match check_topic_name(name) {
                Ok(()) => format!("The topic '{name}' does not exist."),
                Err(invalid) => invalid.message,
            };
            Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, reason)
        })
    }

    pub(super) fn assignment_fault(&self, replicas: &[NodeId], factor: usize) -> Option<String> {
        if replicas.is_empty() {
            return Some("an empty replica list".into());
        }
        for (position, id) in replicas.iter().enumerate() {
            if self.broker(*id).is_none() {
                return Some(format!("broker {id}, but no such broker is registered"));
            }
            if replicas[..position].contains(id) {
                return Some(format!("the broker {id} more than once"));
            }
        }
        let count = replicas.len();
        (count != factor)
            .then(|| format!("a partition with {count} replica(s), where the others have {factor}"))
    }
}
