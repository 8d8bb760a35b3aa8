//! The client's message: a header, and then pairs of a key and a value, each after the byte 1.

use std::fmt::Write;

use crate::config::Settings;

/// What a refused client is told before its login fails.
pub const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

pub fn token_message(token: &str, extensions: &Settings) -> String {
    let mut message = format!("n,,\x01auth=Bearer {token}\x01");
    for (key, value) in extensions {
        let _ = write!(message, "{key}={value}\x01");
    }
    message + "\x01"
}

/// Whom the client wants to act as, which may be empty, and its token. Extensions mean nothing here.
pub fn read_token_message(message: &str) -> Option<(String, &str)> {
    let (header, pairs) = message.strip_suffix("\x01\x01")?.split_once(",\x01")?;
    let acting_as = match header.strip_prefix("n,")? {
        "" => "",
        named => named.strip_prefix("a=")?,
    };
    let authorization = pairs
        .split('\x01')
        .find_map(|it| it.strip_prefix("auth="))?;
    let (scheme, token) = authorization.split_once(' ')?;
    let acting_as = acting_as.replace("=2C", ",").replace("=3D", "=");
    (scheme.eq_ignore_ascii_case("bearer")).then_some((acting_as, token.trim()))
}
