//! What can go wrong between a client and a broker.

use std::io;

use super::TopicPartition;
use crate::ids::Offset;
use crate::protocol::{ApiKey, DecodeError, ErrorCode};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach a broker at {address}: {cause}")]
    Unreachable { address: String, cause: io::Error },
    #[error("cannot reach the broker at {address}, the address that it advertises: {cause}")]
    BadAdvertisedAddress { address: String, cause: io::Error },
    #[error("TLS with {address} failed: {cause}")]
    Tls { address: String, cause: io::Error },
    #[error(
        "{address} needs a login; give --command-config a file with a security.protocol for SASL"
    )]
    LoginNeeded { address: String },
    #[error("{0}")]
    NoToken(String),
    #[error("lost the connection to {address}: {cause}")]
    Disconnected { address: String, cause: io::Error },
    #[error("{address} does not answer in Kafka's protocol: {cause}")]
    Malformed { address: String, cause: String },
    #[error("the broker at {address} serves no version of {key:?} that this client speaks")]
    Unsupported { address: String, key: ApiKey },
    #[error("cannot {action}: only Skidway can do that, and the broker at {address} is another")]
    NotSkidway {
        address: String,
        action: &'static str,
    },
    #[error("the broker's answer leaves out something that it was asked about")]
    Incomplete,
    #[error("cannot read {partition} from offset {offset}: {cause}")]
    Damaged {
        partition: TopicPartition,
        offset: Offset,
        cause: String,
    },
    #[error("the group's leader sent an unreadable assignment: {0}")]
    BadAssignment(DecodeError),
    #[error("topic '{0}' does not exist")]
    NoSuchTopic(String),
    #[error("topic '{}' has partitions 0 to {last}, not {}", .wanted.topic, .wanted.partition)]
    NoSuchPartition { wanted: TopicPartition, last: i32 },
    #[error("{message} ({code})")]
    Refused { code: ErrorCode, message: String },
}

impl Error {
    /// The broker's error code, if the error came from a broker.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_unknown_topic(&self) -> bool {
        self.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    /// The kind of resource on which a right is missing, if that is what went wrong.
    pub fn guarded_resource(&self) -> Option<&'static str> {
        match self.code()? {
            ErrorCode::TOPIC_AUTHORIZATION_FAILED => Some("topic"),
            ErrorCode::GROUP_AUTHORIZATION_FAILED => Some("group"),
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Some("transactional id"),
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Some("cluster"),
            _ => None,
        }
    }

    /// Names the missing right, unless the broker has.
    pub fn needing(mut self, operation: &str) -> Self {
        if let Some(resource) = self.guarded_resource()
            && let Self::Refused { message, .. } = &mut self
            && !message.contains("this needs")
        {
            let failure = message.trim_end_matches('.');
            *message = format!("{failure}: this needs {operation} on the {resource}");
        }
        self
    }

    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Disconnected { .. })
            || self.code().is_some_and(ErrorCode::is_retriable)
    }
}

/// Turns a response's error code into a result. `message` says what failed.
pub fn check(code: ErrorCode, message: impl FnOnce() -> String) -> Result<()> {
    if code.is_error() {
        return Err(Error::Refused {
            code,
            message: message(),
        });
    }
    Ok(())
}

/// [`check`] for an answer's `error_code`, with a message as `format!` takes it. `needs` names the
/// right that the request takes.
macro_rules! check_code {
    ($answer:ident needs $operation:ident, $($message:tt)+) => {
        $crate::tools::client::check_code!($answer, $($message)+)
            .map_err(|error| error.needing(stringify!($operation)))
    };
    ($answer:ident, $($message:tt)+) => {
        $crate::tools::client::check($answer.error_code, || format!($($message)+))
    };
}

/// The same, and the answer's `error_message` follows if it has one.
macro_rules! check_reason {
    ($answer:ident needs $operation:ident, $($message:tt)+) => {
        $crate::tools::client::check_reason!($answer, $($message)+)
            .map_err(|error| error.needing(stringify!($operation)))
    };
    ($answer:ident, $($message:tt)+) => {
        $crate::tools::client::check($answer.error_code, || match $answer.error_message.as_deref() {
            None | Some("") => format!($($message)+),
            Some(reason) => format!("{}: {reason}", format_args!($($message)+)),
        })
    };
}
pub(crate) use {check_code, check_reason};
