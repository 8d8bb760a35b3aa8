//! The SASL mechanisms, and the one message of PLAIN (RFC 4616).

use std::fmt;

use super::scram::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(Hash),
    OAuthBearer,
}

impl Mechanism {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "PLAIN" => Some(Self::Plain),
            "OAUTHBEARER" => Some(Self::OAuthBearer),
            _ => Hash::named(name).map(Self::Scram),
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Plain => "PLAIN",
            Self::OAuthBearer => "OAUTHBEARER",
            Self::Scram(hash) => hash.mechanism_name(),
        })
    }
}

pub fn plain_message(user: &str, password: &str) -> String {
    format!("\0{user}\0{password}")
}

/// The user and the password. Nobody may ask to act as someone else.
pub fn read_plain_message(message: &str) -> Option<(&str, &str)> {
    let (acting_as, rest) = message.split_once('\0')?;
    let (user, password) = rest.split_once('\0')?;
    let is_whole = !user.is_empty() && !password.is_empty() && !password.contains('\0');
    (is_whole && (acting_as.is_empty() || acting_as == user)).then_some((user, password))
}
