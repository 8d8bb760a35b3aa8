//! Requests about topics and settings. Each is retried as [`Cluster::retry`] says.

use std::collections::BTreeSet;
use std::fmt;

use super::{Cluster, Error, Result, Topic, check, check_code, check_reason};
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
    Group(String),
    /// A broker's log levels.
    Loggers(NodeId),
}

const GROUP: i8 = 32;

impl ConfigResource {
    fn type_and_name(&self) -> (i8, String) {
        const TOPIC: i8 = 2;
        const BROKER: i8 = 4;
        const LOGGERS: i8 = 8;
        match self {
            Self::Topic(name) => (TOPIC, name.clone()),
            Self::Broker(id) => (BROKER, id.to_string()),
            Self::BrokerDefaults => (BROKER, String::new()),
            Self::Group(id) => (GROUP, id.clone()),
            Self::Loggers(id) => (LOGGERS, id.to_string()),
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(out, "topic '{name}'"),
            Self::Broker(id) => write!(out, "broker {id}"),
            Self::BrokerDefaults => out.write_str("all brokers"),
            Self::Group(id) => write!(out, "group '{id}'"),
            Self::Loggers(id) => write!(out, "the loggers of broker {id}"),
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
            check_reason!(result needs Create, "cannot create topic '{name}'")
        })?;
        self.retry(|cluster| cluster.look_up(&name, false))
    }

    /// Creates several in one request. `created` is told of each that was, even if others were not.
    pub fn create_topics(
        &mut self,
        mut topics: Vec<CreatableTopic>,
        mut created: impl FnMut(&str),
    ) -> Result<()> {
        self.retry(|cluster| {
            let response = cluster.call_any(&CreateTopicsRequest {
                topics: topics.clone(),
                timeout_ms: cluster.options().broker_timeout_ms(),
                validate_only: false,
            })?;
            let mut outcome = Ok(());
            for result in response.topics {
                match check_reason!(result needs Create, "cannot create topic '{}'", result.name) {
                    Ok(()) => {
                        topics.retain(|topic| topic.name != result.name);
                        created(&result.name);
                    }
                    refused => outcome = outcome.and(refused),
                }
            }
            outcome.and(topics.is_empty().then_some(()).ok_or(Error::Incomplete))
        })
    }

    /// Returns once none of them exists, whoever deleted it.
    pub fn ensure_topics_deleted(&mut self, names: &[String]) -> Result<()> {
        let request = DeleteTopicsRequest {
            topic_names: names.into(),
            timeout_ms: self.options().broker_timeout_ms(),
            ..Default::default()
        };
        self.retry(|cluster| {
            for result in cluster.call_any(&request)?.responses {
                let name = result.name.as_deref().unwrap_or_default();
                match check_reason!(result needs Delete, "cannot delete topic '{name}'") {
                    Err(error) if error.is_unknown_topic() => {}
                    other => other?,
                }
            }
            Ok(())
        })
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest {
            topic_names: vec![name.into()],
            timeout_ms: self.options().broker_timeout_ms(),
            ..Default::default()
        };
        let result = self.retry(|cluster| only(cluster.call_any(&request)?.responses))?;
        check_reason!(result needs Delete, "cannot delete topic '{name}'")
    }

    pub fn create_partitions(&mut self, topic: CreatePartitionsTopic) -> Result<()> {
        let request = CreatePartitionsRequest {
            topics: vec![topic],
            timeout_ms: self.options().broker_timeout_ms(),
            validate_only: false,
        };
        let result = self.retry(|cluster| only(cluster.call_any(&request)?.results))?;
        check_reason!(result needs Alter, "cannot add partitions to '{}'", result.name)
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
        check_reason!(result needs DescribeConfigs, "cannot read the settings of {resource}")?;
        result.configs.sort_by_key(|config| config.name.clone());
        Ok(result.configs)
    }

    /// The groups that have settings of their own, sorted by id.
    pub fn groups_with_settings(&mut self) -> Result<Vec<ConfigResource>> {
        let request = ListConfigResourcesRequest {
            resource_types: vec![GROUP],
        };
        let response = self.retry(|cluster| cluster.call_any(&request))?;
        check_code!(response needs DescribeConfigs, "cannot list the groups that have settings")?;
        let ids = response
            .config_resources
            .into_iter()
            .filter(|it| it.resource_type == GROUP);
        let ids = BTreeSet::from_iter(ids.map(|it| it.resource_name));
        Ok(ids.into_iter().map(ConfigResource::Group).collect())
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
        check_reason!(result needs AlterConfigs, "cannot change the settings of {resource}")
    }

    /// A new identity for an idempotent producer: its id and epoch.
    pub fn init_producer_id(&mut self) -> Result<(ProducerId, ProducerEpoch)> {
        let request = InitProducerIdRequest {
            transaction_timeout_ms: i32::MAX,
            ..Default::default()
        };
        self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check(response.error_code, || match response.error_code {
                ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
                    "cannot get a producer id: this needs Write on a topic".into()
                }
                _ => "cannot get a producer id".into(),
            })?;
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
            ConfigResource::Broker(id) | ConfigResource::Loggers(id) => self.call(*id, request),
            _ => self.call_any(request),
        }
    }
}

/// The answer to a request that asked about one thing.
pub(super) fn only<T>(results: Vec<T>) -> Result<T> {
    results.into_iter().next().ok_or(Error::Incomplete)
}
