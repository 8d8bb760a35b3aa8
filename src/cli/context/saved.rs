//! The connection that a command has without flags: from variables, or from a context.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::store::Store;
use crate::cli::connection::{SERVERS, parse_servers};
use crate::cli::output::notice;
use crate::cli::properties::read_settings;
use crate::config::Settings;

pub const CONTEXT_VARIABLE: &str = "SKIDWAY_CONTEXT";
const FILE_VARIABLE: &str = "SKIDWAY_COMMAND_CONFIG";
const SERVERS_VARIABLE: &str = "SKIDWAY_BOOTSTRAP_SERVER";

#[derive(Clone, Default)]
pub struct Saved {
    /// Their placeholders are not filled yet.
    pub settings: Settings,
    /// Where they come from, for errors.
    pub origins: Vec<String>,
}

/// Without the settings, which hold secrets.
impl std::fmt::Debug for Saved {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.origins.fmt(out)
    }
}

/// An empty one is not set.
pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Saved {
    pub fn of_context(name: &str) -> Result<Self> {
        let mut saved = Self::default();
        saved.add_file(&Store::find()?.file(name)?)?;
        Ok(saved)
    }

    /// Any of the variables takes the place of the current context, so that its login goes nowhere else.
    pub fn of_environment() -> Result<Self> {
        let [context, file, servers] =
            [CONTEXT_VARIABLE, FILE_VARIABLE, SERVERS_VARIABLE].map(variable);
        let mut saved = Self::default();
        if let Some(name) = context {
            saved = Self::of_context(name.to_string_lossy().trim()).context(CONTEXT_VARIABLE)?;
        } else if file.is_none()
            && servers.is_none()
            && let Ok(store) = Store::find()
            && let Some(name) = store.current()?
        {
            let failure =
                "cannot use the current context; choose another with `skidway context use`";
            saved = Self::of_context(&name).context(failure)?;
        }
        if let Some(path) = file.map(PathBuf::from) {
            saved.add_file(&path).context(FILE_VARIABLE)?;
        }
        if let Some(servers) = servers {
            let servers = parse_servers(&servers.to_string_lossy()).context(SERVERS_VARIABLE)?;
            saved.settings.insert(SERVERS.into(), servers.join(","));
        }
        Ok(saved)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let settings = read_settings(path)?;
        let is_open = path.metadata()?.permissions().mode() & 0o004 != 0;
        if is_open && settings.iter().any(is_secret) {
            notice(format_args!(
                "Anyone on this machine can read the secret in {path:?}: run chmod 600 on it."
            ));
        }
        self.settings.extend(settings);
        self.origins.push(format!("{path:?}"));
        Ok(())
    }

    /// Whether it is meant for these brokers, as it is for any if it names none.
    pub fn is_for(&self, servers: &[String]) -> bool {
        self.settings.get(SERVERS).is_none_or(|own| {
            let own = parse_servers(own).unwrap_or_default();
            servers.iter().all(|server| own.contains(server))
        })
    }
}

fn is_secret((name, value): (&String, &String)) -> bool {
    let endings = [
        "password",
        "secret",
        "jaas.config",
        "keystore.key",
        "key.pem",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
        && !value.is_empty()
        && !value.contains("${")
}
