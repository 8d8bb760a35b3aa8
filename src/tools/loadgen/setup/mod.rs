//! Where and how results were measured: enough to repeat them, and nothing that is secret.

mod broker;
mod command;
mod machine;

use serde::{Deserialize, Serialize};

pub use self::broker::Broker;

/// Stands for a secret value.
pub const HIDDEN: &str = "(hidden)";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// For a shell. A variable stands where a secret may have been.
    pub command: String,
    /// How often it ran, with `--append`.
    pub times_run: u32,
    /// The generator's.
    pub machine: String,
    pub generator_cores: Vec<usize>,
    pub brokers: Vec<Broker>,
}

impl Setup {
    /// Of this process. The brokers are added as they are met.
    pub fn here(generator_cores: &[usize]) -> Self {
        let arguments = std::env::args_os().skip(1);
        Self {
            command: command::repeating(arguments.map(|it| it.to_string_lossy().into_owned())),
            times_run: 1,
            machine: machine::describe(),
            generator_cores: generator_cores.into(),
            brokers: Vec::new(),
        }
    }
}

/// Whether a setting of this name may hold a secret. Not every broker marks its own.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    let words = [
        "passw",
        "passphrase",
        "secret",
        "token",
        "jaas",
        "credential",
        "authorization",
        "user.info",
    ];
    words.iter().any(|word| name.contains(word))
        || [".key", ".key.pem"].iter().any(|end| name.ends_with(end))
}
