//! `skidway context`: saved connections, so that no address or login is typed twice.

mod saved;
mod store;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::connection::{ConnectionArguments, SERVERS, options_of};
use super::output::{Output, cell};
use super::properties::read_settings;
use super::users::read_password;
use crate::config::JAAS_FILE;
use crate::tools::client::Cluster;
pub use saved::Saved;
use store::Store;
pub use store::parse_name;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Save an address and client properties under a name. The first becomes the current one
    Save {
        #[arg(value_parser = parse_name)]
        name: String,
        /// Save it without trying to connect
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        connection: ConnectionArguments,
    },
    /// Choose the context that commands use when nothing else names a broker
    #[group(required = true, multiple = false)]
    Use {
        #[arg(value_parser = parse_name)]
        name: Option<String>,
        /// Use none, so that commands go to localhost:9092
        #[arg(long)]
        none: bool,
    },
    /// Show the contexts, without their secrets
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a context
    Delete {
        #[arg(value_parser = parse_name)]
        name: String,
    },
}

pub fn run(action: Action, output: &mut Output) -> Result<()> {
    let store = Store::find()?;
    let report = match action {
        Action::List { json } => return list(&store, json, output),
        Action::Save {
            name,
            offline,
            connection,
        } => save(&store, &name, offline, connection)?,
        Action::Use { name, .. } => {
            (name.as_deref().map(|name| store.file(name))).transpose()?;
            store.set_current(name.as_deref())?;
            name.map_or("Commands now use no context.".into(), |name| {
                format!("Commands now use context '{name}'.")
            })
        }
        Action::Delete { name } => {
            let path = store.file(&name)?;
            if store.current()?.as_ref() == Some(&name) {
                store.set_current(None)?;
            }
            std::fs::remove_file(&path).with_context(|| format!("cannot delete {path:?}"))?;
            format!("Deleted context '{name}'.")
        }
    };
    Ok(output.line(report)?)
}

fn save(store: &Store, name: &str, offline: bool, given: ConnectionArguments) -> Result<String> {
    let given = given.only_as_typed();
    let mut settings = given.gather()?.settings;
    if !given.bootstrap_server.is_empty() {
        settings.insert(SERVERS.into(), given.bootstrap_server.join(","));
    }
    ensure!(
        settings.contains_key(SERVERS),
        "context '{name}' needs an address: give --bootstrap-server"
    );
    // It will be used from other directories.
    for (property, value) in &mut settings {
        let is_path = property.ends_with(".location") || property == JAAS_FILE;
        if is_path && std::path::Path::new(value).exists() {
            *value = std::path::absolute(&value)?.display().to_string();
        }
    }
    if let Some(user) = settings.get("sasl.username")
        && !settings.contains_key("sasl.password")
        && !settings.contains_key("sasl.jaas.config")
    {
        let password = read_password(user)?;
        ensure!(!password.is_empty(), "the password is empty");
        settings.insert("sasl.password".into(), password);
    }
    let check = || {
        let options = options_of(settings.clone())?;
        if !offline {
            Cluster::connect(&options)?.brokers()?;
        }
        anyhow::Ok(())
    };
    check().with_context(|| format!("context '{name}' is not saved"))?;
    let is_first = store.names()?.is_empty();
    let path = store.save(name, &settings)?;
    if is_first {
        store.set_current(Some(name))?;
    }
    let next = match store.current()?.as_deref() == Some(name) {
        true => "Commands now use it.".into(),
        false => format!("Choose it with --context {name}, or `skidway context use {name}`."),
    };
    Ok(format!("Saved context '{name}' in {path:?}. {next}"))
}

fn list(store: &Store, json: bool, output: &mut Output) -> Result<()> {
    let current = match saved::variable(saved::CONTEXT_VARIABLE) {
        Some(name) => Some(name.to_string_lossy().trim().into()),
        None => store.current()?,
    };
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for name in store.names()? {
        let path = store.file(&name)?;
        let settings = read_settings(&path)?;
        let is_current = current.as_ref() == Some(&name);
        let protocol = settings.get("security.protocol");
        let protocol = protocol.map_or("PLAINTEXT".into(), |it| it.to_uppercase());
        objects.push(json!({
            "name": name,
            "is_current": is_current,
            "bootstrap_servers": settings.get(SERVERS),
            "security_protocol": protocol,
            "file": path.display().to_string(),
        }));
        let mark = if is_current { "*" } else { "-" };
        rows.push(vec![
            name,
            mark.into(),
            cell(settings.get(SERVERS)),
            protocol,
        ]);
    }
    if json {
        return output.json(&objects);
    }
    let columns = ["NAME", "CURRENT", "BROKERS", "PROTOCOL"];
    Ok(output.table(&columns.map(|title| (title, 0)), &rows)?)
}
