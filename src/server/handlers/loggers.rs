//! A node's log levels, as a resource with settings. They are not metadata, so they can change
//! while there is no quorum, and a restart resets them.

use std::collections::BTreeSet;

use crate::config::Source;
use crate::logging::{self, LevelError};
use crate::metadata::{Edit, Operation, Refusal};
use crate::protocol::ErrorCode;
use crate::protocol::messages::DescribeConfigsResourceResult;
use crate::server::Context;

pub const RESOURCE_TYPE: i8 = 8;

fn invalid(reason: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, reason)
}

fn check_name(context: &Context, name: &str) -> Result<(), Refusal> {
    match context.config().node_id {
        id if name == id.to_string() => Ok(()),
        id => Err(invalid(format!("Unexpected broker id, expected {id}."))),
    }
}

pub fn describe(
    context: &Context,
    name: &str,
) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
    check_name(context, name)?;
    let entry = |(logger, level): (&str, &str)| DescribeConfigsResourceResult {
        name: logger.into(),
        value: Some(level.into()),
        config_source: Source::Logger as i8,
        documentation: Some(String::new()),
        ..Default::default()
    };
    Ok(logging::levels().all().into_iter().map(entry).collect())
}

pub fn alter(
    context: &Context,
    name: &str,
    edits: &[Edit],
    validate_only: bool,
) -> Result<(), Refusal> {
    check_name(context, name)?;
    if BTreeSet::from_iter(edits.iter().map(|edit| edit.name)).len() < edits.len() {
        return Err(invalid("Error due to duplicate config keys"));
    }
    let changes = edits.iter().map(|edit| match (edit.operation, edit.value) {
        (Operation::Set, Some(level)) => Ok((edit.name, Some(level))),
        (Operation::Delete, _) => Ok((edit.name, None)),
        _ => Err(invalid("A logger's level can only be set or deleted.")),
    });
    let changes = changes.collect::<Result<Vec<_>, _>>()?;
    logging::set_levels(&changes, validate_only).map_err(|error| match error {
        LevelError::RootNeedsOne => invalid(error),
        _ => Refusal::new(ErrorCode::INVALID_CONFIG, error),
    })
}
