//! ListTransactions (key 66). It fails while any partition is loading, since it would be incomplete.

use std::sync::Arc;

use regex_lite::RegexBuilder;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::txn::{Filter, State};

/// Matching takes time in proportion to this, on a core.
const COMPILED_PATTERN_BYTES_MAX: usize = 16 << 10;

pub async fn handle(
    context: &Context,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let mut response = ListTransactionsResponse::default();
    let mut states = Vec::new();
    for name in &request.state_filters {
        match State::named(name) {
            Some(state) if states.contains(&state) => {}
            Some(state) => states.push(state),
            None => response.unknown_state_filters.push(name.clone()),
        }
    }
    let compile = |pattern: &str| {
        let compiled = RegexBuilder::new(pattern)
            .size_limit(COMPILED_PATTERN_BYTES_MAX)
            .build();
        compiled.map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)
    };
    // It is compiled alone first, or its own parentheses could close ours.
    let whole =
        |pattern: String| compile(&pattern).and_then(|_| compile(&format!("^(?:{pattern})$")));
    let pattern = (request.transactional_id_pattern).filter(|text| !text.is_empty());
    let ids = request.producer_id_filters;
    let filter = Arc::new(Filter {
        states: (!request.state_filters.is_empty()).then_some(states),
        producer_ids: (!ids.is_empty()).then(|| ids.into_iter().collect()),
        running_longer_than_ms: Some(request.duration_filter).filter(|&limit| limit >= 0),
        pattern: pattern.map(whole).transpose()?,
    });
    let listed = (context.shard()).list_on_every_core(|shard| async move {
        let transactions = &shard.coordinators.transactions;
        (transactions.list(|ids, now| ids.list(&filter, now.timestamp))).await
    });
    response.transaction_states = listed.await?;
    let access = context.access();
    response.transaction_states.retain(|listed| {
        let id = Target::TransactionalId(&listed.transactional_id);
        access.may(Operation::Describe, id)
    });
    Ok(response)
}
