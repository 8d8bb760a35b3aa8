//! What the requests that describe consumer, share and streams groups have in common.

use crate::group::{Coordinator, Now};
use crate::metadata::Image;
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};

/// One group of an answer.
pub trait Described: Send + 'static {
    /// The client must be allowed to describe each of these.
    fn topics(&self) -> impl Iterator<Item = &String>;
    fn authorized_operations(&mut self) -> &mut i32;
    fn refused(group_id: String, error_code: ErrorCode, error_message: Option<String>) -> Self;
}

pub async fn describe<G: Described>(
    context: &Context,
    is_served: bool,
    group_ids: Vec<String>,
    wants_operations: bool,
    step: fn(&str, &mut Coordinator, &Image, Now) -> Result<G, Refusal>,
) -> Vec<G> {
    let access = context.access();
    let locate = |id: &str| match is_served {
        true => context.locate_members(Operation::Describe, id),
        false => Err(ErrorCode::UNSUPPORTED_VERSION.into()),
    };
    let is_visible = |group: &G| {
        (group.topics()).all(|name| access.may(Operation::Describe, Target::Topic(name)))
    };
    let found = context.on_groups(group_ids, locate, step).await;
    let groups = found.map(|(group_id, found)| {
        let refusal = match found.unwrap_or_else(|error| Err(error.into())) {
            Ok(mut group) if is_visible(&group) => {
                *group.authorized_operations() =
                    access.operations_if(wants_operations, Target::Group(&group_id));
                return group;
            }
            Ok(_) => Refusal::new(
                ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                "The group has described topic(s) that the client is not authorized to describe.",
            ),
            Err(refusal) => refusal,
        };
        let (error_code, error_message) = refusal.into_parts();
        G::refused(group_id, error_code, error_message)
    });
    groups.collect()
}
