//! DescribeTransactions (key 65).

use super::admin;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, DescribedTransaction,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    for id in admin::distinct(request.transactional_ids, String::clone) {
        let described = describe(context, &id.item).await;
        (response.transaction_states).push(described.unwrap_or_else(|error_code| {
            DescribedTransaction {
                error_code,
                transactional_id: id.item,
                ..Default::default()
            }
        }));
        crate::host::yield_if_needed().await;
    }
    response
}

async fn describe(context: &Context, id: &str) -> Result<DescribedTransaction, ErrorCode> {
    context.permit_transaction(Operation::Describe, id)?;
    let described =
        (context.shard()).on_transaction(id.into(), |coordinator, id, _| coordinator.describe(id));
    let (mut described, access) = (described.await?, context.access());
    (described.topics).retain(|topic| access.may(Operation::Describe, Target::Topic(&topic.name)));
    Ok(described)
}
