//! `skidway users`: Kafka's `kafka-configs --entity-type users`, also on a stopped broker's files.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ArgGroup;
use clap::builder::TypedValueParser;
use serde_json::json;

use super::connection::ConnectionArguments;
use super::lines::Lines;
use super::output::{Output, joined, notice};
use crate::config::BrokerConfig;
use crate::controller::{DataDir, Store};
use crate::ids::NodeId;
use crate::metadata::{Change, UserEdit};
use crate::protocol::messages::{
    AlterUserScramCredentialsRequest, CredentialInfo, ScramCredentialDeletion,
    ScramCredentialUpsertion,
};
use crate::security::{self, scram, scram::Hash};

const QUOTAS: [&str; 4] = [
    "producer_byte_rate",
    "consumer_byte_rate",
    "request_percentage",
    "controller_mutation_rate",
];

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
#[command(group(ArgGroup::new("change").conflicts_with("describe")))]
pub struct Arguments {
    /// Show users and their mechanisms
    #[arg(long, group = "action")]
    describe: bool,
    /// Set or remove a user's password
    #[arg(long, group = "action", requires_all = ["change", "user"])]
    alter: bool,
    /// The user's name [default, with --describe: all of them]
    #[arg(long, visible_alias = "entity-name", value_name = "NAME")]
    user: Option<String>,
    /// Accepted, as kafka-configs needs it
    #[arg(long, value_parser = ["users"], value_name = "TYPE")]
    entity_type: Option<String>,
    /// As in SCRAM-SHA-512=[iterations=8192,password=secret]. Without a password, it is read
    /// from the terminal or from standard input
    #[arg(long, group = "change", value_name = "MECHANISM[=[...]],...")]
    add_config: Option<String>,
    /// The mechanisms with which the user may no longer log in
    #[arg(long, group = "change", value_name = "MECHANISM,...", value_delimiter = ',', value_parser = parse_mechanism)]
    delete_config: Vec<Hash>,
    /// Work on a stopped broker's data directory, or on a new one, as for the first user
    #[arg(long, value_name = "DIR", conflicts_with_all = ["bootstrap_server", "command_config", "command_property", "context"])]
    data_dir: Option<PathBuf>,
    /// The node that a new data directory is for [default: 0]
    #[arg(long, value_name = "N", requires = "data_dir", value_parser = clap::value_parser!(i32).range(0..).map(NodeId))]
    node_id: Option<NodeId>,
    /// Print JSON
    #[arg(long, conflicts_with = "alter")]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

impl Arguments {
    /// What `skidway configs --entity-type users` asks for. Without changes, it describes.
    pub fn of_configs(
        user: Option<String>,
        add_config: Option<String>,
        delete_config: &[String],
        json: bool,
        connection: ConnectionArguments,
    ) -> Result<Self> {
        let alter = add_config.is_some() || !delete_config.is_empty();
        ensure!(!alter || user.is_some(), "--alter needs --entity-name");
        let mechanism =
            |name: &String| parse_mechanism(name).map_err(|cause| anyhow!("{name}: {cause}"));
        Ok(Self {
            describe: !alter,
            alter,
            user,
            entity_type: None,
            add_config,
            delete_config: delete_config.iter().map(mechanism).collect::<Result<_>>()?,
            data_dir: None,
            node_id: None,
            json,
            connection,
        })
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    match &arguments.user {
        Some(user) if arguments.alter => {
            alter(&arguments, user)?;
            Ok(output.line(format_args!("Completed updating config for user {user}."))?)
        }
        _ => describe(&arguments, output),
    }
}

fn describe(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let mut users = match &arguments.data_dir {
        None => arguments.connection.connect()?.describe_users()?,
        Some(path) => {
            let users = Store::read(&DataDir::open_stopped(path)?)?.users;
            users
                .names()
                .map(|name| (name.into(), users.describe(name)))
                .collect()
        }
    };
    if let Some(wanted) = &arguments.user {
        users.retain(|(name, _)| name == wanted);
        ensure!(
            !users.is_empty(),
            "user '{wanted}' does not exist; `skidway users --describe` shows those with a SCRAM password"
        );
    }
    let mechanism =
        |it: &CredentialInfo| Hash::from_code(it.mechanism).map_or("UNKNOWN", Hash::mechanism_name);
    if arguments.json {
        let show = |it| json!({"mechanism": mechanism(it), "iterations": it.iterations});
        let users = users.iter().map(|(name, credentials)| {
            json!({"user": name, "credentials": Vec::from_iter(credentials.iter().map(show))})
        });
        return output.json(&Vec::from_iter(users));
    }
    let show = |it: &CredentialInfo| format!("{}=iterations={}", mechanism(it), it.iterations);
    for (name, credentials) in users {
        let credentials = joined(credentials.iter().map(show), ", ");
        output.line(format_args!(
            "SCRAM credential configs for user-principal '{name}' are {credentials}"
        ))?;
    }
    Ok(())
}

fn alter(arguments: &Arguments, user: &str) -> Result<()> {
    ensure!(
        user.len() <= crate::protocol::STRING_LENGTH_MAX,
        "the user's name is too long"
    );
    let mut edit = UserEdit {
        removed: arguments
            .delete_config
            .iter()
            .map(|&hash| hash as i8)
            .collect(),
        set: Vec::new(),
    };
    let mut typed = None;
    for (hash, iterations, password) in arguments
        .add_config
        .as_deref()
        .map_or(Ok(Vec::new()), parse_additions)?
    {
        let password = match (password, &typed) {
            (Some(password), _) => password,
            (None, Some(typed)) => String::clone(typed),
            (None, None) => typed.insert(read_password(user)?).clone(),
        };
        ensure!(!password.is_empty(), "the password is empty");
        let salt = scram::new_salt();
        edit.set.push(ScramCredentialUpsertion {
            name: user.into(),
            mechanism: hash as i8,
            iterations: iterations as i32,
            salted_password: hash.salt_password(&password, &salt, iterations).into(),
            salt: salt.to_vec().into(),
        });
    }
    if let Some(path) = &arguments.data_dir {
        return alter_on_disk(path, arguments.node_id, user, &edit);
    }
    let deletion = |&mechanism| ScramCredentialDeletion {
        name: user.into(),
        mechanism,
    };
    let request = AlterUserScramCredentialsRequest {
        deletions: edit.removed.iter().map(deletion).collect(),
        upsertions: edit.set,
    };
    Ok(arguments.connection.connect()?.alter_user(&request)?)
}

fn alter_on_disk(path: &Path, node_id: Option<NodeId>, user: &str, edit: &UserEdit) -> Result<()> {
    security::keep_new_files_private();
    let config = BrokerConfig {
        data_dir: path.into(),
        node_id: node_id.unwrap_or(NodeId(0)),
        ..BrokerConfig::default()
    };
    // A directory that exists knows its node. If it is unusable, `open` says why.
    let existing = node_id
        .is_none()
        .then(|| DataDir::open_stopped(path).ok())
        .flatten();
    let data_dir = existing.map_or_else(|| DataDir::open(&config), Ok)?;
    let mut store = Store::open(&data_dir, &config)?;
    let mut change = Change::new(&store.image());
    change
        .edit_user(user, edit)
        .map_err(|refusal| anyhow!("cannot change user '{user}': {}", refusal.message))?;
    store.commit(change.into_records())
}

pub fn read_password(user: &str) -> Result<String> {
    if std::io::stdin().is_terminal() {
        let password = rpassword::prompt_password(format!("Password for {user:?}: "))?;
        ensure!(
            password == rpassword::prompt_password("Again: ")?,
            "the passwords differ"
        );
        return Ok(password);
    }
    let mut lines = Lines::new(std::io::stdin().lock())?;
    let line = lines.read().context("cannot read the password")?;
    let password = str::from_utf8(line.unwrap_or_default());
    let password = password.context("the password is not in UTF-8")?;
    if password.trim() != password {
        notice("The password begins or ends with a blank, which is kept as a part of it.");
    }
    Ok(password.into())
}

fn parse_mechanism(name: &str) -> Result<Hash, &'static str> {
    Hash::named(name.trim()).ok_or("the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512")
}

/// Each mechanism with its iterations and password. No error quotes the text.
fn parse_additions(mut text: &str) -> Result<Vec<(Hash, u32, Option<String>)>> {
    let syntax = regex_lite::Regex::new(
        r"^([^=,]+)(?:=\[(?:iterations=(\d+),?)?(?:password=(.*?))?\])?\s*(?:$|,\s*(SCRAM-.*))",
    )?;
    for quota in QUOTAS {
        ensure!(
            !text.starts_with(quota) && !text.contains(&format!("],{quota}=")),
            "{quota} is a quota, which `skidway quotas` sets"
        );
    }
    let mut additions = Vec::new();
    loop {
        let Some(found) = syntax.captures(text) else {
            bail!(
                "--add-config takes SCRAM-SHA-256 or SCRAM-SHA-512=[iterations=8192,password=secret]"
            );
        };
        let (least, most) = scram::ITERATIONS.into_inner();
        let iterations = found
            .get(2)
            .map_or(Some(least), |digits| digits.as_str().parse().ok());
        let iterations = iterations.filter(|count| scram::ITERATIONS.contains(count));
        additions.push((
            parse_mechanism(&found[1]).map_err(anyhow::Error::msg)?,
            iterations.with_context(|| format!("iterations must be from {least} to {most}"))?,
            found.get(3).map(|password| password.as_str().into()),
        ));
        match found.get(4) {
            Some(rest) => text = rest.as_str(),
            None => return Ok(additions),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_brackets_and_commas() {
        let text = "SCRAM-SHA-256=[iterations=8192,password=a],b=c],SCRAM-SHA-512";
        let expected = [
            (Hash::Sha256, 8192, Some("a],b=c".into())),
            (Hash::Sha512, 4096, None),
        ];
        assert_eq!(parse_additions(text).unwrap(), expected);
        for wrong in [
            "PLAIN=[password=hunter2]",
            "SCRAM-SHA-256=hunter2",
            "SCRAM-SHA-256=[iterations=1,password=hunter2]",
        ] {
            assert!(
                !parse_additions(wrong)
                    .unwrap_err()
                    .to_string()
                    .contains("hunter2")
            );
        }
    }
}
