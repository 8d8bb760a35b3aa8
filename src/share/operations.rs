//! What a share coordinator does for each of its five requests.
//!
//! A request may arrive twice, or long after it was given up. Kafka's epochs do not tell a group
//! from a later one of the same name, so Skidway's nodes add two things:
//!
//! - A state's *incarnation* is drawn anew whenever it is made, reset or truncated. A write must name it.
//! - A *serial* orders the decisions of the group's coordinator. An older one changes nothing.

use super::coordinator::{Coordinator, State};
use super::record::Snapshot;
use super::{Key, WINDOW_OFFSETS_MAX};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::messages::{
    ChangeStateResult, DeleteState, InitializeState, ReadState, ReadStateResult, ReadStateSummary,
    ReadStateSummaryResult, ShareStateRequest, ShareStateResponse, WriteState,
};
use crate::protocol::{ErrorCode, Refusal, Request};

/// What Kafka answers about a share partition that has no state.
pub const UNINITIALIZED: ErrorCode = ErrorCode::INVALID_REQUEST;
/// More than any window has.
const RANGES_MAX: usize = WINDOW_OFFSETS_MAX as usize * 5 / 4;

/// One partition's part of a request.
pub trait Operation: Sized + Send + 'static {
    type Answer: Answer;
    type Request: Request<Response = ShareStateResponse<Self::Answer>>
        + From<ShareStateRequest<Self>>;

    fn partition(&self) -> i32;
    fn run(self, on: &mut Coordinator, key: Key, now: Timestamp) -> Result<Self::Answer, Refusal>;
}

pub trait Answer: Default + Send + 'static {
    fn of(partition: i32, outcome: Result<Self, Refusal>) -> Self;
    fn into_outcome(self) -> Result<Self, Refusal>;
}

macro_rules! answers {
    ($($answer:ident),*) => {$(
        impl Answer for $answer {
            fn of(partition: i32, outcome: Result<Self, Refusal>) -> Self {
                let mut answer = outcome.unwrap_or_else(|refusal| {
                    let mut answer = Self::default();
                    (answer.error_code, answer.error_message) = refusal.into_parts();
                    answer
                });
                answer.partition = partition;
                answer
            }

            fn into_outcome(self) -> Result<Self, Refusal> {
                match self.error_code {
                    ErrorCode::NONE => Ok(self),
                    code => Err(Refusal::new(code, self.error_message.unwrap_or_default())),
                }
            }
        }
    )*};
}

answers!(ChangeStateResult, ReadStateResult, ReadStateSummaryResult);

macro_rules! operations {
    ($($operation:ident => $method:ident -> $answer:ident;)*) => {$(
        impl Operation for $operation {
            type Answer = $answer;
            type Request = ShareStateRequest<Self>;

            fn partition(&self) -> i32 {
                self.partition
            }

            fn run(self, on: &mut Coordinator, key: Key, now: Timestamp) -> Result<$answer, Refusal> {
                on.$method(key, self, now)
            }
        }
    )*};
}

operations! {
    InitializeState => initialize -> ChangeStateResult;
    ReadState => read -> ReadStateResult;
    WriteState => write -> ChangeStateResult;
    DeleteState => delete -> ChangeStateResult;
    ReadStateSummary => summarize -> ReadStateSummaryResult;
}

type Changed = Result<ChangeStateResult, Refusal>;

fn check_epoch(kind: &str, epoch: i32) -> Result<(), Refusal> {
    let reason = || format!("The {kind} epoch cannot be a negative number.");
    (epoch >= 0)
        .then_some(())
        .ok_or_else(|| Refusal::new(ErrorCode::INVALID_REQUEST, reason()))
}

fn fenced() -> Refusal {
    let reason = "The share partition's state has been replaced since this request was made.";
    Refusal::new(ErrorCode::FENCED_STATE_EPOCH, reason)
}

impl Coordinator {
    fn state_for_leader(&self, key: &Key, epoch: LeaderEpoch) -> Result<&State, Refusal> {
        check_epoch("leader", epoch.0)?;
        match self.states.get(key) {
            None => Err(Refusal::new(
                UNINITIALIZED,
                "The share partition has no state.",
            )),
            Some(state) if epoch < state.head.leader_epoch => {
                let reason = "A later leader of the partition has read its state.";
                Err(Refusal::new(ErrorCode::FENCED_LEADER_EPOCH, reason))
            }
            Some(state) => Ok(state),
        }
    }

    fn initialize(&mut self, key: Key, asked: InitializeState, now: Timestamp) -> Changed {
        check_epoch("state", asked.state_epoch)?;
        let (serial, has_serial) = (asked.serial, asked.serial > 0);
        let fresh = match self.states.get(&key) {
            None => {
                let deleted = self.deletions.get(&key.group);
                if has_serial && deleted.is_some_and(|&(deletion, _)| serial < deletion) {
                    return Err(fenced());
                }
                self.admit(&key)?;
                Snapshot::default()
            }
            Some(state) if has_serial && serial == state.head.serial => return Ok(<_>::default()),
            Some(state) if asked.keeps_existing => {
                let mut kept = state.snapshot();
                kept.serial = kept.serial.max(serial);
                self.write_snapshot(key, Some(kept), now);
                return Ok(<_>::default());
            }
            Some(State { head, .. }) => {
                if has_serial && serial < head.serial
                    || !has_serial && asked.state_epoch < head.state_epoch
                {
                    return Err(fenced());
                }
                Snapshot {
                    snapshot_epoch: head.snapshot_epoch.wrapping_add(1),
                    leader_epoch: head.leader_epoch,
                    serial: head.serial,
                    ..Default::default()
                }
            }
        };
        let snapshot = Snapshot {
            state_epoch: asked.state_epoch,
            start_offset: asked.start_offset.max(Offset::NONE),
            delivery_complete_count: -i32::from(asked.start_offset.is_none()),
            create_timestamp: now,
            incarnation: self.new_incarnation(),
            serial: serial.max(fresh.serial),
            ..fresh
        };
        self.write_snapshot(key, Some(snapshot), now);
        Ok(<_>::default())
    }

    /// It always writes. That fences earlier leaders, and a coordinator that has been replaced
    /// cannot answer with what it last knew.
    fn read(
        &mut self,
        key: Key,
        asked: ReadState,
        now: Timestamp,
    ) -> Result<ReadStateResult, Refusal> {
        let mut snapshot = self.state_for_leader(&key, asked.leader_epoch)?.snapshot();
        snapshot.leader_epoch = asked.leader_epoch;
        // Kafka has made the state.
        if snapshot.incarnation == 0 {
            snapshot.incarnation = self.new_incarnation();
        }
        let answer = ReadStateResult {
            state_epoch: snapshot.state_epoch,
            start_offset: snapshot.start_offset,
            state_batches: snapshot.state_batches.clone(),
            incarnation: snapshot.incarnation,
            written_in: snapshot.written_in,
            ..Default::default()
        };
        self.write_snapshot(key, Some(snapshot), now);
        Ok(answer)
    }

    /// It writes even if nothing changes, so that success shows the sender still to be the leader.
    fn write(&mut self, key: Key, asked: WriteState, now: Timestamp) -> Changed {
        check_epoch("state", asked.state_epoch)?;
        let state = self.state_for_leader(&key, asked.leader_epoch)?;
        if asked.state_epoch < state.head.state_epoch
            || ![0, state.head.incarnation].contains(&asked.incarnation)
        {
            return Err(fenced());
        }
        let ranges = asked.state_batches.len();
        if ranges > RANGES_MAX || ranges > 0 && state.deliveries.range_count() > RANGES_MAX {
            let reason = format!("A share partition has at most {RANGES_MAX} ranges of records.");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
        if asked.truncate_at.is_none() && asked.leader_epoch == state.head.written_in {
            self.write_update(key, asked.start_offset, asked.state_batches, now);
            return Ok(<_>::default());
        }
        // An update has no room for what changes now.
        let mut deliveries = state.deliveries.clone();
        deliveries.merge(asked.start_offset, &asked.state_batches);
        if asked.truncate_at.is_some() {
            deliveries.truncate(asked.truncate_at);
        }
        let mut snapshot = state.snapshot_with(&deliveries);
        (snapshot.leader_epoch, snapshot.written_in) = (asked.leader_epoch, asked.leader_epoch);
        if asked.truncate_at.is_some() {
            snapshot.incarnation = self.new_incarnation();
        }
        self.write_snapshot(key, Some(snapshot), now);
        Ok(<_>::default())
    }

    fn delete(&mut self, key: Key, asked: DeleteState, now: Timestamp) -> Changed {
        let Some(state) = self.states.get(&key) else {
            return Ok(<_>::default());
        };
        if asked.serial > 0 {
            if asked.serial < state.head.serial {
                return Err(fenced());
            }
            let last = self.deletions.entry(key.group.clone()).or_default();
            *last = (asked.serial.max(last.0), now);
        }
        self.write_snapshot(key, None, now);
        Ok(<_>::default())
    }

    fn summarize(
        &mut self,
        key: Key,
        _: ReadStateSummary,
        _: Timestamp,
    ) -> Result<ReadStateSummaryResult, Refusal> {
        let mut summary = ReadStateSummaryResult {
            start_offset: Offset::NONE,
            ..Default::default()
        };
        if let Some(state) = self.states.get(&key) {
            summary.state_epoch = state.head.state_epoch;
            summary.leader_epoch = state.head.leader_epoch;
            summary.incarnation = state.head.incarnation;
            summary.start_offset = state.deliveries.start();
            summary.delivery_complete_count = state.deliveries.complete_count();
        }
        Ok(summary)
    }
}
