//! The next step after an error that any command may meet.

use crate::protocol::ErrorCode;
use crate::tools::client::Error;

pub fn next_step(error: &anyhow::Error) -> Option<String> {
    let error: &Error = error.chain().find_map(|cause| cause.downcast_ref())?;
    if let Some(resource) = error.guarded_resource() {
        let flags = match resource {
            "cluster" => "--cluster".into(),
            _ => format!("--{} NAME", resource.replace(' ', "-")),
        };
        return Some(format!(
            "Log in as a user who has that right, or have it granted with \
             `skidway acls --add --allow-principal User:USER --operation OPERATION {flags}`."
        ));
    }
    let step = match error {
        Error::Unreachable { .. } => {
            "Check that a broker runs there and that security.protocol fits its listener, or name \
             another with --bootstrap-server or --context."
        }
        Error::BadAdvertisedAddress { .. } => {
            "Give the broker an address that its clients can reach, with --advertise or \
             advertised.listeners."
        }
        Error::Tls { .. } => {
            "Check that this port is for TLS, that ssl.truststore.location holds the authority of \
             the broker's certificate, and that the broker trusts any certificate of yours."
        }
        Error::LoginNeeded { .. } => {
            "`skidway context save` saves a login. It goes only to the addresses saved with it, \
             unless --context names it."
        }
        Error::Disconnected { .. } => "The broker's log says why, if it closed the connection.",
        Error::Malformed { .. } => "Check the port, and that security.protocol fits its listener.",
        Error::Unsupported { .. } => "`skidway cluster api-versions` shows what it serves.",
        Error::Damaged { .. } => "Have the broker's files checked with `skidway verify`.",
        Error::NoSuchTopic(_) => "`skidway topics --list` shows those that exist.",
        Error::Refused { code, .. } => after_refusal(*code)?,
        _ => return None,
    };
    Some(step.into())
}

fn after_refusal(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::SASL_AUTHENTICATION_FAILED => {
            "Check the name, the password and sasl.mechanism in the client properties. A SCRAM user \
             has a password for each mechanism, which `skidway users --alter` sets."
        }
        ErrorCode::UNSUPPORTED_SASL_MECHANISM => "Set sasl.mechanism to one that it takes.",
        ErrorCode::SECURITY_DISABLED => {
            "To use ACLs, start the brokers with authorizer.class.name."
        }
        ErrorCode::TOPIC_ALREADY_EXISTS => "Choose another name, or add --if-not-exists.",
        ErrorCode::INVALID_TOPIC_EXCEPTION => {
            "A topic's name has 1 to 249 letters, digits, '.', '_' and '-', and only the brokers \
             change the internal topics."
        }
        ErrorCode::INVALID_GROUP_ID => "Give --group a name.",
        ErrorCode::GROUP_ID_NOT_FOUND => "`skidway groups --list` shows those that exist.",
        ErrorCode::INVALID_SESSION_TIMEOUT => {
            "Give a --session-timeout-ms from the broker's group.min.session.timeout.ms to its \
             group.max.session.timeout.ms."
        }
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            "The group's members do not offer the range strategy. Choose another --group."
        }
        ErrorCode::RESOURCE_NOT_FOUND => "`skidway users --describe` shows the credentials.",
        ErrorCode::BROKER_ID_NOT_REGISTERED => "`skidway cluster` shows the nodes.",
        ErrorCode::INVALID_CONFIG => {
            "`skidway configs --describe --all` shows the settings that there are, with their values."
        }
        ErrorCode::INVALID_REPLICATION_FACTOR | ErrorCode::INVALID_REPLICA_ASSIGNMENT => {
            "`skidway cluster` shows the nodes that can hold a replica."
        }
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => {
            "Send less at a time, or raise the topic's max.message.bytes with `skidway configs`."
        }
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => "`skidway topics --list` shows those that exist.",
        ErrorCode::NOT_ENOUGH_REPLICAS
        | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
        | ErrorCode::LEADER_NOT_AVAILABLE
        | ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::BROKER_NOT_AVAILABLE
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::NOT_CONTROLLER
        | ErrorCode::REQUEST_TIMED_OUT => "`skidway cluster` shows which nodes are down or behind.",
        ErrorCode::KAFKA_STORAGE_ERROR => "The broker's log says what is wrong with its disk.",
        _ => return None,
    })
}
