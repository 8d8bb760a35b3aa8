//! How nodes talk to each other. A [`Link`] connects, secures and carries bytes, on any thread.
//!
//! Cores send Kafka's requests over it, to the listener that followers fetch from. The quorum sends
//! its own messages to its own port, so that neither a busy core nor a flood of clients delays a vote.

mod credentials;
mod link;
mod peers;

pub use credentials::Credentials;
pub use link::{Link, malformed};
pub use peers::{BrokerLink, CLIENT_ID, Peers};
