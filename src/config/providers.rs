//! `config.providers`: placeholders such as `${file:/path:key}`, which keep secrets out of a file.

use std::path::{Component, Path};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex_lite::{Captures, Regex};

use super::setting::{ConfigError, list_items};
use super::{Settings, broker_setting, excerpt, properties, security};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]*?):(?:([^}]*?):)?([^}]*?)\}").expect("it is valid"));

/// For a broker setting that is stored while running, where the placeholder would become the value.
pub fn refuse_placeholder(name: &str, value: &str) -> Result<(), ConfigError> {
    if !PLACEHOLDER.is_match(value) {
        return Ok(());
    }
    Err(ConfigError(format!(
        "{} holds a placeholder, and config.providers fills those only at start-up. Give the \
         value itself, or set it in the node's file and restart.",
        excerpt(name)
    )))
}

/// Fills in the placeholders, and takes out the providers' own settings. Kafka leaves one that it
/// cannot fill as it is, where it would become the password. Here that setting is taken out and
/// returned as a fault, unless it has no effect anyway.
pub fn resolve(settings: &mut Settings) -> Vec<anyhow::Error> {
    let Some(providers) = settings.get("config.providers").cloned() else {
        return Vec::new();
    };
    let (written, mut faults) = (settings.clone(), Vec::new());
    settings.retain(|name, value| {
        if name.starts_with("config.providers") {
            return false;
        }
        let mut fault = None;
        let fill = |found: &Captures| {
            if !list_items(&providers).any(|provider| provider == &found[1]) {
                return found[0].to_owned();
            }
            let path = found.get(2).map_or("", |path| path.as_str());
            look_up(&written, &found[1], path, &found[3]).unwrap_or_else(|error| {
                fault = Some(error);
                String::new()
            })
        };
        *value = properties::trim(&PLACEHOLDER.replace_all(value, fill)).into();
        let Some(fault) = fault.filter(|_| is_used(name)) else {
            return true;
        };
        let name = excerpt(name);
        faults.push(fault.context(format!("{name} holds a placeholder that cannot be filled")));
        false
    });
    faults
}

/// By a broker or by a client.
fn is_used(name: &str) -> bool {
    let families = ["ssl.", "sasl.", "security.", "bootstrap.", "client.id"];
    broker_setting(name).is_some()
        || security::per_listener(name).is_some()
        || super::foreign::is_security(name)
        || families.iter().any(|family| name.starts_with(family))
}

fn look_up(settings: &Settings, provider: &str, path: &str, key: &str) -> Result<String> {
    let prefix = format!("config.providers.{provider}");
    let class = settings.get(&format!("{prefix}.class"));
    let class = class.with_context(|| format!("{}.class is not set", excerpt(&prefix)))?;
    let parameter = |name| settings.get(&format!("{prefix}.param.{name}"));
    let read = |path: &Path| {
        let is_direct = path.components().all(|part| part != Component::ParentDir);
        let allows = |list| is_direct && list_items(list).any(|start| path.starts_with(start));
        let allowed = parameter("allowed.paths").filter(|list| !list.is_empty());
        ensure!(
            allowed.map(String::as_str).is_none_or(allows),
            "{path:?} is not among the provider's allowed.paths"
        );
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        // Unlike its own properties, Kafka reads these as UTF-8.
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            _ => Err(anyhow!("{path:?} is not in UTF-8")),
        }
    };
    match class.strip_prefix("org.apache.kafka.common.config.provider.") {
        Some("FileConfigProvider") => properties::parse_text(&read(path.as_ref())?)?
            .remove(key)
            .with_context(|| format!("{path:?} has no {key:?}")),
        Some("DirectoryConfigProvider") => {
            ensure!(!key.contains('/'), "{key:?} is not the name of a file");
            read(&Path::new(path).join(key))
        }
        Some("EnvVarConfigProvider") => {
            ensure!(path.is_empty(), "a variable has no path");
            if let Some(pattern) = parameter("allowlist.pattern") {
                let whole = Regex::new(&format!("^(?:{pattern})$")).context("allowlist.pattern")?;
                ensure!(
                    whole.is_match(key),
                    "{key:?} does not fit the provider's allowlist.pattern"
                );
            }
            let value = std::env::var(key).ok();
            value.with_context(|| format!("the variable {key:?} is not set"))
        }
        _ => bail!(
            "Skidway cannot run {class:?}, only Kafka's providers for files, directories and variables"
        ),
    }
}
