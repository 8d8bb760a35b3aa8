//! The log line for a refusal at a limit, where the answer has no room to name the setting.

use crate::protocol::{ApiKey, ErrorCode};
use crate::server::Context;

#[cold]
pub fn log_refusal(context: &Context, key: ApiKey, code: ErrorCode) {
    let config = context.config();
    let limit = match code {
        ErrorCode::INVALID_SESSION_TIMEOUT => format!(
            "group.min.session.timeout.ms is {}, and group.max.session.timeout.ms is {}",
            config.group_min_session_timeout_ms, config.group_max_session_timeout_ms
        ),
        // The answers of the other protocols name their limit.
        ErrorCode::GROUP_MAX_SIZE_REACHED if key > ApiKey::ConsumerGroupHeartbeat => return,
        ErrorCode::GROUP_MAX_SIZE_REACHED => format!(
            "group.max.size is {}, and group.consumer.max.size is {}",
            config.group_max_size, config.group_consumer_max_size
        ),
        ErrorCode::OFFSET_METADATA_TOO_LARGE => format!(
            "offset.metadata.max.bytes is {}",
            config.offset_metadata_max_bytes
        ),
        ErrorCode::INVALID_COMMIT_OFFSET_SIZE => {
            "the commit does not fit max.message.bytes of __consumer_offsets".into()
        }
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => format!(
            "the timeout must be from 1 to transaction.max.timeout.ms, which is {}",
            config.transaction_max_timeout_ms
        ),
        _ => return,
    };
    let address = context.channel.address;
    tracing::warn!("refused {key:?} from {address} with {code}: {limit}");
}
