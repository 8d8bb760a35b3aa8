//! DescribeUserScramCredentials (key 50). Neither salts nor keys leave the broker.

use super::admin::{self, Mention};
use crate::protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: DescribeUserScramCredentialsRequest,
) -> Result<DescribeUserScramCredentialsResponse, Refusal> {
    admin::require(context, Operation::Describe)?;
    let users = &context.image().users;
    let mut names = Vec::from_iter(request.users.into_iter().flatten().map(|user| user.name));
    if names.is_empty() {
        names.extend(users.names().map(String::from));
    }
    let mut response = DescribeUserScramCredentialsResponse::default();
    for Mention { item, is_repeated } in admin::distinct(names, String::clone) {
        let mut result = DescribeUserScramCredentialsResult::default();
        match users.describe(&item) {
            _ if is_repeated => result.error_code = ErrorCode::DUPLICATE_RESOURCE,
            none if none.is_empty() => result.error_code = ErrorCode::RESOURCE_NOT_FOUND,
            credentials => result.credential_infos = credentials,
        }
        result.user = item;
        response.results.push(result);
    }
    Ok(response)
}
