//! Which host a process runs on, and why.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoKind {
    Uring,
    Portable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// `skidway.io` names the host.
    Setting,
    /// It is `auto`, and io_uring works. The rest say why it does not.
    Available,
    Seccomp,
    Sysctl,
    Kernel,
    Memlock,
    Error,
}

#[derive(Debug)]
pub struct Io {
    pub kind: IoKind,
    pub reason: Reason,
    /// The reason as a sentence, with its remedy if there is one.
    pub cause: String,
}

impl IoKind {
    /// As `skidway.io` and the metrics spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uring => "uring",
            Self::Portable => "portable",
        }
    }
}

impl Reason {
    /// For a label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Setting => "setting",
            Self::Available => "available",
            Self::Seccomp => "seccomp",
            Self::Sysctl => "sysctl",
            Self::Kernel => "kernel",
            Self::Memlock => "memlock",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Io {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the {} host: {}", self.kind.name(), self.cause)
    }
}
