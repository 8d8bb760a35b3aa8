//! Members joining, proving who they are, and leaving.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::stored::member_tombstones;
use super::{CurrentAssignment, Member, Modern, ModernGroup, Protocol, check_fits, check_room};
use crate::group::Step;
use crate::group::budget::Growth;
use crate::group::record::ModernRecord;
use crate::protocol::{ErrorCode, Refusal};

/// The member epochs with which a heartbeat says so.
pub const JOINING: i32 = 0;
pub const LEAVING: i32 = -1;
/// A static member's assignment waits for it until its session ends.
pub const AWAY: i32 = -2;

/// Refuses the first of a heartbeat's fields that is given, and blank.
pub fn check_ids(fields: &[(&str, Option<&str>)]) -> Result<(), Refusal> {
    let is_blank = |text: &str| text.trim().is_empty();
    match fields.iter().find(|(_, text)| text.is_some_and(is_blank)) {
        Some((name, _)) => Err(Refusal::new(
            ErrorCode::INVALID_REQUEST,
            format!("{name} can't be empty."),
        )),
        None => Ok(()),
    }
}

impl<P: Protocol> Modern<P> {
    /// Checks the ids and the epoch of a heartbeat that is not leaving. Returns the member whose
    /// place the sender takes, if it is a static one that joins under a new id.
    pub fn authenticate(
        &self,
        id: &str,
        instance_id: Option<&str>,
        epoch: i32,
        owned: Option<&BTreeSet<P::Item>>,
    ) -> Result<Option<Rc<str>>, Refusal> {
        if epoch == JOINING {
            return instance_id.map_or(Ok(None), |it| self.predecessor(id, it));
        }
        let current = self.stored.current(&self.identify(id, instance_id)?);
        let missed_our_answer = epoch < current.epoch
            && epoch == current.previous_epoch
            && owned.is_some_and(|owned| owned.iter().all(|it| P::covers(current, it)));
        if epoch == current.epoch || missed_our_answer {
            return Ok(None);
        }
        let relation = match epoch > current.epoch {
            true => "greater",
            false => "smaller",
        };
        Err(Refusal::new(
            ErrorCode::FENCED_MEMBER_EPOCH,
            format!(
                "The {} group member has a {relation} member epoch ({epoch}) than the one known by \
                 the group coordinator ({}). The member must abandon all its partitions and rejoin.",
                P::TYPE,
                current.epoch
            ),
        ))
    }

    /// One that speaks the group's protocol must have left.
    fn predecessor(&self, id: &str, instance_id: &str) -> Result<Option<Rc<str>>, Refusal> {
        let known = self.stored.id_of_instance(instance_id);
        let Some(known) = known.filter(|known| ***known != *id) else {
            return Ok(None);
        };
        if self.stored.current(known).epoch == AWAY || self.is_classic(known) {
            return Ok(Some(known.clone()));
        }
        Err(Refusal::new(
            ErrorCode::UNRELEASED_INSTANCE_ID,
            format!(
                "Static member {id} with instance id {instance_id} cannot join the group because \
                 the instance id is owned by {known} member."
            ),
        ))
    }

    /// Checks the ids that a request came with. A static member that was replaced is fenced.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<Rc<str>, Refusal> {
        let unknown = |message| Err(Refusal::new(ErrorCode::UNKNOWN_MEMBER_ID, message));
        let Some(instance_id) = instance_id else {
            return match self.stored.members().get_key_value(id) {
                Some((id, _)) => Ok(id.clone()),
                None => unknown(format!("Member {id} is not a member of the group.")),
            };
        };
        match self.stored.id_of_instance(instance_id) {
            Some(known) if **known == *id => Ok(known.clone()),
            Some(known) => Err(Refusal::new(
                ErrorCode::FENCED_INSTANCE_ID,
                format!(
                    "Static member {id} with instance id {instance_id} was fenced by member {known}."
                ),
            )),
            None => unknown(format!("Instance id {instance_id} is unknown.")),
        }
    }

    pub fn is_classic(&self, id: &str) -> bool {
        (self.stored.members().get(id)).is_some_and(Member::is_classic)
    }

    /// Whether the limits allow `member`, if that has changed, and `more_bytes` beside it.
    pub fn admit(
        &self,
        id: &str,
        replaces: Option<&str>,
        member: Option<&P::Member>,
        more_bytes: usize,
        step: &Step,
    ) -> Result<(), Refusal> {
        let (members, old_id) = (self.stored.members(), replaces.unwrap_or(id));
        let (old, size_max, kind) = (members.get(old_id), P::size_max(step.settings), P::TYPE);
        if old.is_none() && members.len() >= size_max {
            return Err(Refusal::new(
                ErrorCode::GROUP_MAX_SIZE_REACHED,
                format!(
                    "The {kind} group has reached its maximum capacity of {size_max} members; see group.{kind}.max.size."
                ),
            ));
        }
        if replaces.is_some() && members.contains_key(id) {
            return Err(Refusal::new(
                ErrorCode::FENCED_INSTANCE_ID,
                "The member id and the instance id belong to different members.",
            ));
        }
        let mut bytes = more_bytes;
        if let Some(member) = member {
            let record = ModernRecord::<P>::Member(id.to_owned(), Some(member.clone()));
            check_fits(record.size(step.group_id), "subscription", step)?;
            bytes += match old {
                Some(old) => member.bytes(id).saturating_sub(old.bytes(old_id)),
                None => member.bytes(id) + 3 * step.group_id.len(),
            };
        }
        let growth = old.map_or(Growth::NewMemberOrOffset, |_| Growth::Existing);
        check_room(growth, bytes, step)
    }

    /// A static member takes over the target and the assignment of its old self.
    pub fn write_member(&mut self, id: &str, member: P::Member, replaces: Option<&str>) {
        let inherited = replaces.map(|old_id| {
            let mut current = self.stored.current(old_id).clone();
            (current.epoch, current.previous_epoch) = (0, 0);
            // The new id has held them since before any epoch that it will be given.
            current.assigned.values_mut().for_each(|since| *since = 0);
            let target = P::write_target(self.stored.target(old_id));
            self.forget(old_id);
            (target, current)
        });
        self.write(ModernRecord::Member(id.to_owned(), Some(member)));
        if let Some((target, current)) = inherited {
            self.write(ModernRecord::Target(id.to_owned(), Some(target)));
            self.write_current(id, &current);
        }
    }

    /// `epoch` is [`LEAVING`] or [`AWAY`].
    pub fn leave(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        epoch: i32,
        step: &Step,
    ) -> Result<(), Refusal> {
        let id = self.identify(id, instance_id)?;
        if epoch == AWAY {
            let current = CurrentAssignment {
                epoch: AWAY,
                revoking: BTreeMap::new(),
                ..self.stored.current(&id).clone()
            };
            self.write_current(&id, &current);
            self.rebalances.remove(&id);
        } else {
            self.remove_member(&id, "it left", step);
        }
        Ok(())
    }

    pub fn remove_member(&mut self, id: &str, reason: &str, step: &Step) {
        tracing::info!(group = ?step.group_id, member = ?id, "a member is removed: {reason}");
        // The epoch goes first, so that no crash leaves a target that still counts on the member.
        // The hash would cost a look at every topic, and the next heartbeat sees to it.
        self.raise_epoch(self.stored.topics_hash());
        self.topics_seen = None;
        let member = self.stored.members().get(id).cloned();
        self.forget(id);
        if self.is_empty() {
            self.assigned_at = None;
        }
        P::tidy(self, member.as_ref().map(|member| (id, member)));
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.sessions.remove(id);
        self.rebalances.remove(id);
        for record in member_tombstones(id) {
            self.write(record);
        }
    }
}
