//! AlterUserScramCredentials (key 51). A user's changes are made together or not at all.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::admin;
use crate::metadata::{Change, UserEdit};
use crate::protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(
    context: &Context,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let mut edits = BTreeMap::<String, UserEdit>::new();
    for deletion in request.deletions {
        edits
            .entry(deletion.name)
            .or_default()
            .removed
            .push(deletion.mechanism);
    }
    for upsertion in request.upsertions {
        edits
            .entry(upsertion.name.clone())
            .or_default()
            .set
            .push(upsertion);
    }
    let admitted = context.access().require(Operation::Alter, Target::Cluster);
    let alter = move |change: &mut Change, (user, edit): &(String, UserEdit)| {
        admitted.clone()?;
        change.edit_user(user, edit)
    };
    let results = admin::change_each(
        context,
        admin::each(edits),
        false,
        alter,
        |(user, _), outcome| {
            let (error_code, error_message) = admin::code_and_message(outcome);
            AlterUserScramCredentialsResult {
                user: user.clone(),
                error_code,
                error_message,
            }
        },
    );
    AlterUserScramCredentialsResponse {
        results: results.await,
        ..Default::default()
    }
}
