//! What administrators and monitoring see of transactions.

use std::collections::HashSet;

use regex_lite::Regex;

use super::coordinator::Coordinator;
use super::record::State;
use crate::ids::{ProducerId, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{DescribedTransaction, ListedTransaction};

/// What is absent lets everything through.
#[derive(Default)]
pub struct Filter {
    pub states: Option<Vec<State>>,
    pub producer_ids: Option<HashSet<ProducerId>>,
    pub running_longer_than_ms: Option<i64>,
    pub pattern: Option<Regex>,
}

impl Coordinator {
    pub fn describe(&self, id: &str) -> Result<DescribedTransaction, ErrorCode> {
        let entry = self.ids.get(id);
        let stored = &entry.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?.stored;
        Ok(DescribedTransaction {
            error_code: ErrorCode::NONE,
            transactional_id: id.into(),
            transaction_state: stored.state.name(),
            transaction_timeout_ms: stored.timeout_ms,
            transaction_start_time_ms: stored.start_timestamp,
            producer_id: stored.producer_id,
            producer_epoch: stored.producer_epoch,
            topics: stored.topics().to_vec(),
        })
    }

    pub fn list(&self, filter: &Filter, now_ms: Timestamp) -> Vec<ListedTransaction> {
        let chosen = self.ids.iter().filter(|(id, entry)| {
            let stored = &entry.stored;
            let age_ms = now_ms.since(stored.start_timestamp);
            (filter.states.as_ref()).is_none_or(|states| states.contains(&stored.state))
                && (filter.producer_ids.as_ref())
                    .is_none_or(|ids| ids.contains(&stored.producer_id))
                && filter.running_longer_than_ms < Some(age_ms)
                && (filter.pattern.as_ref()).is_none_or(|pattern| pattern.is_match(id))
        });
        let listed = chosen.map(|(id, entry)| ListedTransaction {
            transactional_id: id.to_string(),
            producer_id: entry.stored.producer_id,
            transaction_state: entry.stored.state.name(),
        });
        listed.collect()
    }

    /// How many ids there are, and how many of them have a transaction that is not complete.
    pub fn counts(&self) -> (usize, usize) {
        let states = self.ids.values().map(|entry| entry.stored.state);
        let open = states.filter(|state| *state == State::Ongoing || state.is_prepared());
        (self.ids.len(), open.count())
    }
}
