//! What Apache Kafka's container image makes of its variables and files, for `serve --container`.

mod volumes;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::broker::text;
use super::environment::{is_of_a_service, spelling, spelt_by};
use super::membership::REPLICA_COUNTS;
use super::setting::{excerpt, list_items};
use super::{CLUSTER_ID, Settings, properties, unknown};

/// The settings file, if one is mounted there.
pub const FILE: &str = "/mnt/shared/config/server.properties";
pub const SECRETS: &str = "/etc/kafka/secrets";
/// Testcontainers waits for the first of these phrases of Kafka's, and many scripts for the second.
pub const READY: &str = "for tools that wait for Kafka's words: Transitioning from RECOVERY to RUNNING. Kafka Server started";

const PREFIX: &str = "KAFKA_";
const ADVERTISED: &str = "advertised.listeners";

/// Lays `KAFKA_*` and `CLUSTER_ID` over a file's settings. Returns warnings for the operator.
pub fn add_variables(
    settings: &mut Settings,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    secrets: &Path,
) -> Result<Vec<String>> {
    let mut given = Settings::new();
    for (variable, value) in variables {
        let variable = variable.to_string_lossy();
        let name = match variable.strip_prefix(PREFIX) {
            Some(words) if !is_of_a_service(words, &value) => spelt_by(words),
            None if variable == "CLUSTER_ID" => CLUSTER_ID.into(),
            _ => continue,
        };
        let not_text = |_| anyhow!("{} is not valid UTF-8", excerpt(&variable));
        let value = value.into_string().map_err(not_text)?;
        given.insert(name, as_in_a_file(&value));
    }
    // Compose makes an empty variable of one that it cannot fill in.
    given.retain(|name, value| !value.is_empty() || !["listeners", CLUSTER_ID].contains(&&**name));
    if text(&given, ADVERTISED).contains("SSL://") {
        add_stores(&mut given, secrets)?;
    }
    let warnings = drop_unknown(&mut given);
    let advertised = text(&given, ADVERTISED).to_owned();
    settings.extend(given);
    if !advertised.is_empty() {
        let listeners = settings.entry("listeners".into());
        listeners.or_insert_with(|| on_every_interface(&advertised));
    }
    Ok(warnings)
}

/// Kafka's image writes each value into a properties file, where a backslash escapes or continues.
/// A value that would not come through that whole, such as a PEM key, is taken as it is.
fn as_in_a_file(value: &str) -> String {
    let parsed = properties::parse_text(&format!("value={value}")).ok();
    let whole = parsed.as_ref().filter(|parsed| parsed.len() == 1);
    let read = whole.and_then(|parsed| parsed.get("value"));
    properties::trim(read.map_or(value, String::as_str)).into()
}

fn on_every_interface(advertised: &str) -> String {
    let listener = |item: &str| match (item.split_once("://"), item.rsplit_once(':')) {
        (Some((name, _)), Some((_, port))) => format!("{name}://:{port}"),
        _ => item.into(),
    };
    Vec::from_iter(list_items(advertised).map(listener)).join(",")
}

/// Turns the names of files among the secrets into the stores' locations and passwords.
fn add_stores(given: &mut Settings, secrets: &Path) -> Result<()> {
    let checks_clients = ["required", "requested"].contains(&text(given, "ssl.client.auth"));
    for (name, setting) in [
        ("ssl.keystore.filename", "ssl.keystore.location"),
        ("ssl.keystore.credentials", "ssl.keystore.password"),
        ("ssl.key.credentials", "ssl.key.password"),
        ("ssl.truststore.filename", "ssl.truststore.location"),
        ("ssl.truststore.credentials", "ssl.truststore.password"),
    ] {
        let Some(file) = given.remove(name).filter(|file| !file.is_empty()) else {
            continue;
        };
        let path = secrets.join(file.trim_start_matches('/'));
        // Kafka's image does not look for these unless it checks clients.
        if name.starts_with("ssl.truststore.") && !checks_clients && !path.exists() {
            continue;
        }
        let value = match name.ends_with(".filename") {
            true => path.display().to_string(),
            // The error leaves the name out, because people put the password itself there.
            false => read_password(&path).with_context(|| {
                let variable = spelling(name);
                format!("{PREFIX}{variable} must name a file in {secrets:?} that holds a password")
            })?,
        };
        given.insert(setting.into(), value);
    }
    Ok(())
}

fn read_password(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)?;
    let (password, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not in UTF-8");
    Ok(as_in_a_file(&password))
}

/// Kafka passes over what it does not know. So do we, even a likely typing error, but for one
/// that would leave the broker open. That one stays, to be refused.
fn drop_unknown(given: &mut Settings) -> Vec<String> {
    let (mut warnings, mut ignored) = (Vec::new(), Vec::new());
    given.retain(|name, value| {
        if name.starts_with("skidway.") || !unknown::is_unknown(name, value) {
            return true;
        }
        let meant = unknown::likely_meaning(name);
        let is_a_lock = |name: &str| unknown::restricts_access(name, value);
        if is_a_lock(name) || meant.as_deref().is_some_and(is_a_lock) {
            return true;
        }
        let variable = format!("{PREFIX}{}", spelling(&excerpt(name)));
        match meant {
            Some(right) => warnings.push(format!(
                "{variable} is no setting, and is ignored as by Kafka; did you mean {PREFIX}{}?",
                spelling(&right)
            )),
            None => ignored.push(variable),
        }
        false
    });
    if !ignored.is_empty() {
        let names = ignored.join(", ");
        warnings.push(format!(
            "these variables are not a broker's settings, and are ignored: {names}"
        ));
    }
    warnings
}

/// Fills in what no source has set. `mounts` is the text of `/proc/self/mountinfo`.
pub fn add_defaults(settings: &mut Settings, mounts: &str) {
    let is_above_one = |count: &String| count.trim().parse().is_ok_and(|count: i32| count > 1);
    let counts = REPLICA_COUNTS.map(|name| settings.get(name));
    let expects_others = counts.into_iter().flatten().any(is_above_one);
    let mut set_unless = |others: &[&str], name: &str, value: &str| {
        if !others.iter().any(|other| settings.contains_key(*other)) {
            settings.entry(name.into()).or_insert_with(|| value.into());
        }
    };
    let reached_by_name = [
        "listeners",
        "controller.quorum.voters",
        "controller.quorum.bootstrap.servers",
    ];
    set_unless(&reached_by_name, ADVERTISED, "PLAINTEXT://localhost:9092");
    set_unless(&[], "listeners", "PLAINTEXT://:9092");
    set_unless(&["broker.id"], "node.id", "1");
    set_unless(&["log.dir"], "log.dirs", volumes::data_dir(mounts));
    set_unless(&[], "skidway.cluster.trust", "listeners");
    // Some files have several brokers, of which only one votes.
    if expects_others {
        set_unless(&[], "skidway.quorum.of.one", "true");
    }
}

#[cfg(test)]
mod tests;
