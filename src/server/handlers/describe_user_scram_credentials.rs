//! DescribeUserScramCredentials (key 50). Neither salts nor keys leave the broker.

use std::ops::RangeInclusive;

use super::admin::{self, Mention};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    if let Err(refusal) = context
        .access()
        .require(Operation::Describe, Target::Cluster)
    {
        return DescribeUserScramCredentialsResponse {
            error_code: refusal.code,
            error_message: Some(refusal.message),
            ..Default::default()
        };
    }
    let users = &context.image().users;
    let mut names: Vec<_> = request
        .users
        .into_iter()
        .flatten()
        .map(|user| user.name)
        .collect();
    if names.is_empty() {
        names.extend(users.names().map(String::from));
    }
    let answer = |Mention {
                      item: user,
                      is_repeated,
                  }: Mention<String>| {
        let mut result = DescribeUserScramCredentialsResult::default();
        match users.describe(&user) {
            _ if is_repeated => result.error_code = ErrorCode::DUPLICATE_RESOURCE,
            none if none.is_empty() => result.error_code = ErrorCode::RESOURCE_NOT_FOUND,
            credentials => result.credential_infos = credentials,
        }
        DescribeUserScramCredentialsResult { user, ..result }
    };
    DescribeUserScramCredentialsResponse {
        results: admin::distinct(names, String::clone)
            .into_iter()
            .map(answer)
            .collect(),
        ..Default::default()
    }
}
