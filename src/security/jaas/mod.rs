//! Names and passwords from a `sasl.jaas.config` line or, failing that, from a JAAS file.

mod syntax;

use anyhow::{Context, Result, bail, ensure};

use super::sasl::Mechanism;
use crate::config::{JAAS_FILE, Listener, SecuritySettings, Settings};
use syntax::Module;

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
const OAUTH_MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";

/// The passwords that a listener's `user_NAME` options give, by user.
pub fn plain_users(listener: &Listener) -> Result<Settings> {
    const LINE: &str = "plain.sasl.jaas.config";
    let own = format!("{}.KafkaServer", listener.name.to_lowercase());
    let mut users = Settings::new();
    let sections = [own.as_str(), "KafkaServer"];
    // In Kafka the first module that has a user decides.
    for options in options(&listener.security, LINE, &sections, &[PLAIN_MODULE])?.rev() {
        let user =
            |(name, password): (String, _)| Some((name.strip_prefix("user_")?.into(), password));
        users.extend(options.into_iter().filter_map(user));
    }
    Ok(users)
}

/// A listener's line for SCRAM gives no users, but another login module might restrict them.
pub fn check_scram_line(settings: &SecuritySettings, mechanism: Mechanism) -> Result<()> {
    let line = format!("{mechanism}.sasl.jaas.config").to_lowercase();
    match settings.get(&line) {
        Some(_) => options(settings, &line, &[], &[SCRAM_MODULE, PLAIN_MODULE]).map(drop),
        None => Ok(()),
    }
}

/// The name and the password with which Kafka's brokers log in to one another on this listener.
pub fn broker_account(listener: &Listener) -> Result<(String, String)> {
    let lines =
        ["plain", "scram-sha-256", "scram-sha-512"].map(|it| format!("{it}.sasl.jaas.config"));
    let own = format!("{}.KafkaServer", listener.name.to_lowercase());
    let (sections, classes) = ([own.as_str(), "KafkaServer"], [PLAIN_MODULE, SCRAM_MODULE]);
    let has_lines = lines.iter().any(|it| listener.security.get(it).is_some());
    for line in (lines.iter()).filter(|it| !has_lines || listener.security.get(it).is_some()) {
        for mut options in options(&listener.security, line, &sections, &classes)? {
            if let [Some(user), Some(password)] =
                ["username", "password"].map(|it| options.remove(it))
                && !password.is_empty()
            {
                return Ok((user, password));
            }
        }
    }
    bail!("its JAAS line or section has no username and password")
}

/// A client's name and password. Kafka's clients take them from either module.
pub fn account(settings: &SecuritySettings, mechanism: Mechanism) -> Result<(String, String)> {
    const LINE: &str = "sasl.jaas.config";
    let classes = match mechanism {
        Mechanism::Scram(_) => [SCRAM_MODULE, PLAIN_MODULE],
        _ => [PLAIN_MODULE, SCRAM_MODULE],
    };
    // librdkafka's spelling.
    let mut given =
        ["sasl.username", "sasl.password"].map(|name| settings.get(name).map(String::from));
    if settings.get(LINE).is_some() || given[0].is_none() {
        let first = options(settings, LINE, &["KafkaClient"], &classes)?.next();
        let mut options = first.unwrap_or_default();
        given = ["username", "password"].map(|name| options.remove(name));
    }
    match given {
        [Some(user), Some(password)] if !user.is_empty() && !password.is_empty() => {
            Ok((user, password))
        }
        _ => bail!("{LINE}, or a JAAS file's KafkaClient, needs a username and a password"),
    }
}

/// As in Kafka, the `ssl.*` among them are for reaching the issuer.
pub fn oauth_server_options(listener: &Listener) -> Result<SecuritySettings> {
    const LINE: &str = "oauthbearer.sasl.jaas.config";
    let own = format!("{}.KafkaServer", listener.name.to_lowercase());
    oauth_options(&listener.security, LINE, &[&own, "KafkaServer"])
}

pub fn oauth_client_options(settings: &SecuritySettings) -> Result<SecuritySettings> {
    oauth_options(settings, "sasl.jaas.config", &["KafkaClient"])
}

fn oauth_options(
    settings: &SecuritySettings,
    line: &str,
    sections: &[&str],
) -> Result<SecuritySettings> {
    let first = options(settings, line, sections, &[OAUTH_MODULE])?.next();
    Ok(SecuritySettings(first.unwrap_or_default()))
}

/// Those of each module of these classes, in the line or else in the first of the sections that
/// the file has. There are none only if there is neither a line nor a file.
fn options(
    settings: &SecuritySettings,
    line: &str,
    sections: &[&str],
    classes: &[&str],
) -> Result<std::vec::IntoIter<Settings>> {
    let (origin, modules) = if let Some(text) = settings.get(line) {
        let module = syntax::line(text).with_context(|| line.to_owned())?;
        (line.to_owned(), vec![module])
    } else if let Some(path) = file_path(settings) {
        let origin = format!("the JAAS file {path:?}");
        let modules = section(&path, sections).with_context(|| format!("cannot use {origin}"))?;
        (origin, modules)
    } else {
        return Ok(Vec::new().into_iter());
    };
    // Spark and Flink put a package of their own in front.
    let is_wanted = |module: &Module| classes.iter().any(|class| module.class.ends_with(class));
    let found = Vec::from_iter(modules.into_iter().filter(is_wanted).map(|it| it.options));
    ensure!(
        !found.is_empty(),
        "{origin}: the login module must be {}",
        classes[0]
    );
    Ok(found.into_iter())
}

fn file_path(settings: &SecuritySettings) -> Option<String> {
    let given = settings.get(JAAS_FILE).map(String::from);
    let given = given.or_else(|| java_property(JAAS_FILE))?;
    // Java takes a second equals sign, and a URL.
    let path = given.trim_start_matches('=');
    let path = ["file://", "file:", ""].map(|scheme| path.strip_prefix(scheme));
    path.into_iter().flatten().next().map(String::from)
}

/// As Kafka's scripts would pass it to Java.
fn java_property(name: &str) -> Option<String> {
    let (flags, flag) = (std::env::var("KAFKA_OPTS").ok()?, format!("-D{name}="));
    let mut values = flags
        .split_whitespace()
        .filter_map(|it| it.strip_prefix(&flag));
    values.next_back().map(String::from)
}

fn section(path: &str, names: &[&str]) -> Result<Vec<Module>> {
    let bytes = std::fs::read(path)?;
    let mut sections = syntax::file(&encoding_rs::UTF_8.decode(&bytes).0)?;
    let modules = names.iter().find_map(|name| sections.remove(*name));
    let mut modules =
        modules.with_context(|| format!("it has no section {}", names.join(" or ")))?;
    for module in &mut modules {
        for (name, value) in &mut module.options {
            *value = expand(value).with_context(|| {
                format!("{name:?} holds a ${{property}} that no -D in KAFKA_OPTS sets")
            })?;
        }
    }
    Ok(modules)
}

/// In a file, though not in a line, Java fills in its own properties.
fn expand(mut text: &str) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        expanded += before;
        expanded += &java_property(name)?;
        text = after;
    }
    Some(expanded + text)
}
