//! AlterUserScramCredentials (key 51). A user's changes are made together or not at all.

use std::collections::BTreeMap;

use super::admin;
use crate::metadata::{Change, UserEdit};
use crate::protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let mut edits = BTreeMap::<String, UserEdit>::new();
    for deletion in request.deletions {
        let edit = edits.entry(deletion.name).or_default();
        edit.removed.push(deletion.mechanism);
    }
    for upsertion in request.upsertions {
        let edit = edits.entry(upsertion.name.clone()).or_default();
        edit.set.push(upsertion);
    }
    let admitted = admin::require(context, Operation::Alter);
    let alter = move |change: &mut Change, (user, edit): &(String, UserEdit)| {
        admitted.clone()?;
        change.edit_user(user, edit)
    };
    let answer = |(user, _): &(String, _), outcome| {
        let (error_code, error_message) = admin::code_and_message(outcome);
        AlterUserScramCredentialsResult {
            user: user.clone(),
            error_code,
            error_message,
        }
    };
    AlterUserScramCredentialsResponse {
        results: admin::change_each(context, admin::each(edits), false, alter, answer).await,
        ..Default::default()
    }
}
