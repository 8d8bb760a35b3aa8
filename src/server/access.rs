//! What a request may do. Every handler asks here before it reads or changes anything.

use std::net::IpAddr;
use std::sync::Arc;

use uuid::Uuid;

use super::Context;
use crate::config::BrokerConfig;
use crate::metadata::{Image, Refusal};
use crate::protocol::ErrorCode;
pub use crate::security::acl::Operation;
use crate::security::acl::{CLUSTER_NAME, Operations, ResourceType};
use crate::security::authorizer::{Acls, Caller};
use crate::security::secret::NodeLogin;

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
    Cluster,
}

impl<'a> Target<'a> {
    /// What guards the settings of a resource, by its type in the requests about settings.
    pub fn owning_settings(resource_type: i8, name: &'a str) -> Self {
        match resource_type {
            2 => Self::Topic(name),
            32 => Self::Group(name),
            _ => Self::Cluster,
        }
    }

    fn resource(self) -> (ResourceType, &'a str) {
        match self {
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(name) => (ResourceType::Group, name),
            Self::TransactionalId(name) => (ResourceType::TransactionalId, name),
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
        }
    }
}

/// `None` for someone whom no ACL limits: a super user, or anyone when there is no authorizer.
pub fn limited_caller(config: &BrokerConfig, user: &str, address: IpAddr) -> Option<Arc<Caller>> {
    config.authorizer.as_ref()?;
    let principal = format!("User:{user}");
    let mut super_users = config.super_users.split(';');
    (!super_users.any(|listed| listed.trim() == principal)).then(|| {
        Arc::new(Caller {
            principal,
            address,
            may_use_unguarded: config.allow_everyone_if_no_acl_found,
        })
    })
}

/// A caller's rights at one moment.
pub struct Access(Option<(Arc<Caller>, Arc<Acls>)>);

impl Context {
    #[inline]
    pub fn access(&self) -> Access {
        let caller = self.channel.limited_caller.as_ref();
        let caller = caller.filter(|_| self.channel.node_login.get() != NodeLogin::Proven);
        Access(caller.map(|caller| (caller.clone(), self.image().acls.clone())))
    }

    /// Where nodes have a secret, no user's rights can stand in for it.
    pub fn may_be_a_node(&self) -> bool {
        self.channel.server.authenticators.node_secret.is_none()
            || self.channel.node_login.get() == NodeLogin::Proven
    }
}

impl Access {
    /// Whether ACLs have changed since `earlier` was taken.
    #[inline]
    pub fn differs_from(&self, earlier: &Self) -> bool {
        let both = self.0.as_ref().zip(earlier.0.as_ref());
        both.is_some_and(|((_, now), (_, then))| !Arc::ptr_eq(now, then))
    }

    /// Asks quietly, as for what to leave out of a list.
    #[inline]
    pub fn may(&self, operation: Operation, target: Target) -> bool {
        self.allowed(target) & operation.bit() != 0
    }

    /// Asks for something that the client has named, and logs a refusal.
    #[inline]
    pub fn permit(&self, operation: Operation, target: Target) -> Result<(), ErrorCode> {
        match &self.0 {
            Some((caller, _)) if !self.may(operation, target) => {
                Err(deny(caller, operation, target))
            }
            _ => Ok(()),
        }
    }

    /// As [`Self::permit`], for an answer that has room for a message.
    pub fn require(&self, operation: Operation, target: Target) -> Result<(), Refusal> {
        self.permit(operation, target).map_err(|code| {
            let (kind, _) = target.resource();
            let reason = format!("Authorization failed: this needs {operation} on the {kind}.");
            Refusal::new(code, reason)
        })
    }

    /// For requests that give a topic's name in some versions, and its id in others.
    #[inline]
    pub fn permit_topic(
        &self,
        operation: Operation,
        image: &Image,
        name: &str,
        id: Uuid,
    ) -> Result<(), ErrorCode> {
        if self.0.is_none() || id.is_nil() {
            return self.permit(operation, Target::Topic(name));
        }
        let topic = image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        self.permit(operation, Target::Topic(&topic.name))
    }

    /// For the operations on a topic that a right on the cluster also grants.
    pub fn require_on_cluster_or_topic(
        &self,
        operation: Operation,
        name: &str,
    ) -> Result<(), Refusal> {
        if self.may(operation, Target::Cluster) {
            return Ok(());
        }
        self.require(operation, Target::Topic(name))
    }

    pub fn may_write_somewhere(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|(caller, acls)| acls.allow_writing_somewhere(caller))
    }

    /// The field `authorized_operations` of an answer.
    pub fn operations_if(&self, asked: bool, target: Target) -> Operations {
        match target {
            _ if !asked => i32::MIN,
            Target::Cluster if !self.may(Operation::Describe, target) => 0,
            _ => self.allowed(target) & target.resource().0.operations(),
        }
    }

    #[inline]
    fn allowed(&self, target: Target) -> Operations {
        self.0.as_ref().map_or(!0, |(caller, acls)| {
            let (resource_type, name) = target.resource();
            acls.allowed(caller, resource_type, name)
        })
    }
}

#[cold]
fn deny(caller: &Caller, operation: Operation, target: Target) -> ErrorCode {
    const SHOWN_BYTES: usize = 256;
    let (resource_type, name) = target.resource();
    let name = &name[..name.floor_char_boundary(SHOWN_BYTES)];
    let (principal, address) = (&caller.principal, caller.address);
    tracing::info!(
        "{principal:?} from {address} is denied {operation} on {resource_type} {name:?}"
    );
    match target {
        Target::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        Target::Group(_) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
        Target::TransactionalId(_) => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        Target::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
    }
}
