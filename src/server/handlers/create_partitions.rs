//! CreatePartitions (key 37). The answer comes once the partitions exist.

use super::admin;
use super::mutations::{self, Excess};
use crate::metadata::{Change, Refusal};
use crate::protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopic,
    CreatePartitionsTopicResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

const FIRST_WITH_THROTTLING: i16 = 3;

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
    let excess = Excess::of(context, FIRST_WITH_THROTTLING, request.validate_only);
    let results = mutations::change_each(context, mentions, excess, grow, answer).await;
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
