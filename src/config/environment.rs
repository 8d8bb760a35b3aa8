//! Settings from environment variables.

use std::ffi::{OsStr, OsString};

use super::Settings;
use super::broker::{broker_setting, known_names};
use super::foreign::{self, Foreign};
use super::setting::{ConfigError, excerpt, nearest};

const PREFIX: &str = "SKIDWAY_";
const OUR_PREFIX: &str = "skidway.";

/// Picks out the variables that spell a setting's name: `SKIDWAY_NUM_PARTITIONS`, or
/// `SKIDWAY_CORES` for `skidway.cores`. Scripts and Kubernetes set other `SKIDWAY_` variables, so
/// those are left alone, unless one is so like a setting that it must be a misspelling.
pub fn from_environment(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Settings, ConfigError> {
    let mut settings = Settings::new();
    for (variable, value) in variables {
        let Some(words) = variable.to_str().and_then(|text| text.strip_prefix(PREFIX)) else {
            continue;
        };
        if is_of_a_service(words, &value) {
            continue;
        }
        let Some(name) = setting_name(words)? else {
            continue;
        };
        let not_text = |_| ConfigError(format!("{PREFIX}{} is not valid UTF-8", excerpt(words)));
        settings.insert(name, value.into_string().map_err(not_text)?);
    }
    Ok(settings)
}

/// Whether Kubernetes has added the variable, for a Service whose name begins as the prefix does.
pub(super) fn is_of_a_service(words: &str, value: &OsStr) -> bool {
    let words = Vec::from_iter(words.split('_'));
    let is_url = || value.to_string_lossy().contains("://");
    (words.windows(2)).any(|pair| matches!(pair, ["SERVICE", "HOST" | "PORT"]))
        || (words.windows(3)).any(|part| matches!(part, ["PORT", _, "TCP" | "UDP" | "SCTP"]))
        || words.last() == Some(&"PORT") && is_url()
}

/// As in Kafka's images: `_` is a dot, `__` an underscore and `___` a dash.
pub(super) fn spelt_by(words: &str) -> String {
    let dotted = words.to_lowercase().replace('_', ".");
    dotted.replace("...", "-").replace("..", "_")
}

/// The reverse of [`spelt_by`].
pub(super) fn spelling(name: &str) -> String {
    let name = name.replace('_', "__").replace('-', "___");
    name.replace('.', "_").to_uppercase()
}

fn setting_name(words: &str) -> Result<Option<String>, ConfigError> {
    let name = spelt_by(words);
    let ours = format!("{OUR_PREFIX}{name}");
    if broker_setting(&ours).is_some() {
        return Ok(Some(ours));
    }
    let families = ["listener.name.", "ssl.", "sasl."];
    if families.iter().any(|family| name.starts_with(family))
        || broker_setting(&name).is_some()
        || foreign::classify(&name, "") != Foreign::Unknown
    {
        return Ok(Some(name));
    }
    let spelt = known_names().map(|name| name.strip_prefix(OUR_PREFIX).unwrap_or(name));
    match nearest(&name, spelt) {
        Some((edits, right)) if edits <= 2 && right.len() >= 8 => Err(ConfigError(format!(
            "{PREFIX}{} is not a setting; did you mean {PREFIX}{}?",
            excerpt(words),
            spelling(right)
        ))),
        _ => Ok(None),
    }
}
