//! Requests about topics and settings. Each is retried as [`Cluster::retry`] says.

use super::{Cluster, Error, Result, Topic, check};
use crate::ids::{NodeId, ProducerEpoch, ProducerId};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Request};

/// Something that has settings.
#[derive(Clone, Debug)]
pub enum ConfigResource {
    Topic(String),
    Broker(NodeId),
    /// What applies to every broker that has no value of its own.
    BrokerDefaults,
}

impl ConfigResource {
    fn type_and_name(&self) -> (i8, String) {
        const TOPIC: i8 = 2;
        const BROKER: i8 = 4;
        match self {
            Self::Topic(name) => (TOPIC, name.clone()),
            Self::Broker(id) => (BROKER, id.to_string()),
            Self::BrokerDefaults => (BROKER, String::new()),
        }
    }
}

impl Cluster {
    /// Returns once the topic shows in the cluster's metadata.
    pub fn create_topic(&mut self, topic: CreatableTopic) -> Result<Topic> {
        let name = topic.name.clone();
        let request = CreateTopicsRequest {
            topics: vec![topic],
            timeout_ms: self.options().broker_timeout_ms(),
            validate_only: false,
        };
        self.retry(|cluster| {
            let result = only(cluster.call_any(&request)?.topics)?;
            explained(
                result.error_code,
                result.error_message,
                "create topic",
                &name,
            )
        })?;
        self.retry(|cluster| cluster.look_up(&name, false))
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest {
            topic_names: vec![name.into()],
            timeout_ms: self.options().broker_timeout_ms(),
            ..Default::default()
        };
        let result = self.retry(|cluster| only(cluster.call_any(&request)?.responses))?;
        explained(
            result.error_code,
            result.error_message,
            "delete topic",
            name,
        )
    }

    pub fn create_partitions(&mut self, topic: CreatePartitionsTopic) -> Result<()> {
        let request = CreatePartitionsRequest {
            topics: vec![topic],
            timeout_ms: self.options().broker_timeout_ms(),
            validate_only: false,
        };
        let result = self.retry(|cluster| only(cluster.call_any(&request)?.results))?;
        explained(
            result.error_code,
            result.error_message,
            "add partitions to",
            &result.name,
        )
    }

    /// Every setting of the resource, sorted by name.
    pub fn describe_configs(
        &mut self,
        resource: &ConfigResource,
    ) -> Result<Vec<DescribeConfigsResourceResult>> {
        let (resource_type, resource_name) = resource.type_and_name();
        let request = DescribeConfigsRequest {
            resources: vec![DescribeConfigsResource {
                resource_type,
                resource_name,
                configuration_keys: None,
            }],
            include_synonyms: true,
            include_documentation: false,
        };
        let mut result =
            self.retry(|cluster| only(cluster.call_owner(resource, &request)?.results))?;
        let action = "read the settings of";
        explained(
            result.error_code,
            result.error_message,
            action,
            &result.resource_name,
        )?;
        result
            .configs
            .sort_by(|left, right| left.name.cmp(&right.name));
        Ok(result.configs)
    }

    /// Makes all the changes or none. A change without a value deletes the setting.
    pub fn alter_configs(
        &mut self,
        resource: &ConfigResource,
        changes: Vec<(String, Option<String>)>,
    ) -> Result<()> {
        const SET: i8 = 0;
        const DELETE: i8 = 1;
        let (resource_type, resource_name) = resource.type_and_name();
        let configs = changes
            .into_iter()
            .map(|(name, value)| IncrementalAlterableConfig {
                name,
                config_operation: if value.is_some() { SET } else { DELETE },
                value,
            });
        let request = IncrementalAlterConfigsRequest {
            resources: vec![IncrementalAlterConfigsResource {
                resource_type,
                resource_name,
                configs: configs.collect(),
            }],
            validate_only: false,
        };
        let result =
            self.retry(|cluster| only(cluster.call_owner(resource, &request)?.responses))?;
        let action = "change the settings of";
        explained(
            result.error_code,
            result.error_message,
            action,
            &result.resource_name,
        )
    }

    /// A new identity for an idempotent producer: its id and epoch.
    pub fn init_producer_id(&mut self) -> Result<(ProducerId, ProducerEpoch)> {
        let request = InitProducerIdRequest {
            transaction_timeout_ms: i32::MAX,
            ..Default::default()
        };
        self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check(response.error_code, || "cannot get a producer id".into())?;
            Ok((response.producer_id, response.producer_epoch))
        })
    }

    /// Only a broker itself knows its settings.
    fn call_owner<R: Request>(
        &mut self,
        resource: &ConfigResource,
        request: &R,
    ) -> Result<R::Response> {
        match resource {
            ConfigResource::Broker(id) => self.call(*id, request),
            _ => self.call_any(request),
        }
    }
}

/// The answer to a request that asked about one thing.
pub(super) fn only<T>(results: Vec<T>) -> Result<T> {
    results.into_iter().next().ok_or(Error::Incomplete)
}

pub(super) fn explained(
    code: ErrorCode,
    reason: Option<String>,
    action: &str,
    name: &str,
) -> Result<()> {
    check(code, || match reason.filter(|reason| !reason.is_empty()) {
        Some(reason) => format!("cannot {action} '{name}': {reason}"),
        None => format!("cannot {action} '{name}'"),
    })
}
