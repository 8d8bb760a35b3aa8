//! A classic group's members, indexed by instance id and by protocol.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use crate::protocol::ErrorCode;
use crate::protocol::messages::JoinGroupRequestProtocol as Protocol;

/// Estimates of the memory behind an entry and its indexes. Its text comes on top, twice where an
/// index holds a copy.
const MEMBER_BYTES: usize = 1024;
const PROTOCOL_BYTES: usize = 192;

pub type MemberId = Rc<str>;

pub struct Member {
    /// Only a static member has one.
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    /// In order of preference, each name once.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
}

impl Member {
    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        let found = self.protocols.iter().find(|known| known.name == protocol);
        found.map(|known| &known.metadata)
    }

    pub fn bytes(&self, id: &str) -> usize {
        let protocols = self.protocols.iter();
        let protocols =
            protocols.map(|known| PROTOCOL_BYTES + 2 * known.name.len() + known.metadata.len());
        MEMBER_BYTES
            + id.len()
            + 2 * self.instance_id.as_ref().map_or(0, String::len)
            + self.client_id.len()
            + self.client_host.len()
            + self.assignment.len()
            + protocols.sum::<usize>()
    }
}

#[derive(Default)]
pub struct Members {
    by_id: BTreeMap<MemberId, Member>,
    by_instance: BTreeMap<String, MemberId>,
    supporters: BTreeMap<String, usize>,
    bytes: usize,
}

impl Members {
    /// Adds a member, or replaces the one with this id.
    pub fn insert(&mut self, id: MemberId, member: Member) {
        self.remove(&id);
        self.bytes += member.bytes(&id);
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        for protocol in &member.protocols {
            *self.supporters.entry(protocol.name.clone()).or_default() += 1;
        }
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        self.bytes -= member.bytes(id);
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.remove(instance_id);
        }
        for protocol in &member.protocols {
            match self.supporters.get_mut(&protocol.name) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.supporters.remove(&protocol.name),
            }
        }
        Some(member)
    }

    /// Gives every member what `assignment` returns for its id.
    pub fn assign(&mut self, assignment: impl Fn(&str) -> Bytes) {
        for (id, member) in &mut self.by_id {
            self.bytes -= member.assignment.len();
            member.assignment = assignment(id);
            self.bytes += member.assignment.len();
        }
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&MemberId> {
        self.by_instance.get(instance_id)
    }

    /// Checks the ids that a request came with. A static member that was replaced is fenced.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<MemberId, ErrorCode> {
        let known = match instance_id {
            Some(instance_id) => self.id_of_instance(instance_id),
            None => self.by_id.get_key_value(id).map(|(id, _)| id),
        };
        match known {
            Some(known) if **known == *id => Ok(known.clone()),
            Some(_) => Err(ErrorCode::FENCED_INSTANCE_ID),
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.supporters.get(protocol).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for its favourite among the protocols that all support. A tie goes to
    /// the first name, so that the same members always choose the same.
    pub fn vote(&self) -> Option<String> {
        let mut votes = HashMap::<&str, usize>::new();
        for member in self.by_id.values() {
            let mut names = member.protocols.iter().map(|protocol| &protocol.name);
            *votes
                .entry(names.find(|name| self.all_support(name))?)
                .or_default() += 1;
        }
        let winner = votes
            .into_iter()
            .max_by_key(|&(name, count)| (count, std::cmp::Reverse(name)));
        winner.map(|(name, _)| name.to_owned())
    }

    pub fn longest_rebalance_timeout(&self) -> Duration {
        let timeouts = self.by_id.values().map(|member| member.rebalance_timeout);
        timeouts.max().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&MemberId, &Member)> {
        self.by_id.iter()
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
