//! Kafka's wire protocol: bytes to values and back.
//!
//! A message is declared with [`message!`] as a list of fields with their version ranges.
//! Decoding never panics, and never sizes an allocation from an unchecked count.

mod api;
mod client_codes;
mod declare;
mod error_code;
mod frame;
pub mod messages;
mod reader;
mod records;
mod refusal;
#[cfg(test)]
pub mod tests;
mod versioned;
mod wire;
mod writer;

pub use api::{ApiKey, Request};
pub(crate) use declare::message;
pub use error_code::ErrorCode;
pub use frame::{
    ClientId, RequestHeader, read_request, read_response, write_request, write_response,
};
pub use reader::{DecodeError, Reader};
pub use records::Records;
pub use refusal::Refusal;
pub use versioned::{read_stored, write_versioned};
pub use wire::{Version, Wire};
pub use writer::Writer;

/// The longest string in bytes. Kafka holds flexible versions to it too.
pub const STRING_LENGTH_MAX: usize = i16::MAX as usize;
