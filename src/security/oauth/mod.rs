//! SASL/OAUTHBEARER (RFC 7628): a client shows a JSON Web Token that an issuer has signed.
//!
//! No error, log line or `Debug` here holds a token or a secret.

mod endpoint;
mod issuer;
mod keys;
mod message;
mod signatures;
mod source;
#[cfg(test)]
mod tests;
mod validator;

pub use issuer::{Issuer, KeySource};
pub use message::{INVALID_TOKEN, read_token_message};
pub use source::TokenSource;
pub use validator::{Grant, Rejection};

/// Java's class without its package.
fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or_default()
}
