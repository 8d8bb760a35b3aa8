//! CreatePartitions (key 37). The answer comes once the partitions exist.

use super::admin;
use crate::metadata::{Change, Refusal};
use crate::protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopic,
    CreatePartitionsTopicResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let access = context.access();
    let grow = move |change: &mut Change, topic: &CreatePartitionsTopic| {
        access.require(Operation::Alter, Target::Topic(&topic.name))?;
        let lists = (topic.assignments.as_ref())
            .map(|lists| lists.iter().map(|list| list.broker_ids.clone()).collect());
        change.create_partitions(&topic.name, topic.count, lists)
    };
    let mentions = admin::distinct(request.topics, |topic| topic.name.clone());
    let results = admin::change_each(context, mentions, request.validate_only, grow, answer).await;
    CreatePartitionsResponse {
        results,
        ..Default::default()
    }
}

fn answer(
    topic: &CreatePartitionsTopic,
    outcome: Result<(), Refusal>,
) -> CreatePartitionsTopicResult {
    let (error_code, error_message) = admin::code_and_message(outcome);
    CreatePartitionsTopicResult {
        name: topic.name.clone(),
        error_code,
        error_message,
    }
}
