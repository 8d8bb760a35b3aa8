//! The keys, passwords and secret that a start would read, and the other nodes.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::{Checked, Verdict, judged};
use crate::config::{BrokerConfig, Listener};
use crate::controller::{Greeted, greet_voters};
use crate::host::side::ThisThread;
use crate::peer::Credentials;
use crate::security::listed_users::ListedUsers;
use crate::security::secret::Secret;
use crate::security::tls::{self, Occasion};
use crate::server::preflight;

/// As the alert has it.
const SOON_DAYS: i64 = 14;

/// Leaves out what the settings do not use.
pub fn examine(config: &BrokerConfig) -> Vec<(&'static str, Checked)> {
    let mut checks = Vec::new();
    let is_secured = |it: &&Listener| it.protocol.has_tls() || it.protocol.has_sasl();
    for secured in config.listeners.iter().filter(is_secured) {
        checks.push(("listener", listener(secured)));
    }
    if let Some(directory) = &config.users_dir {
        let read = ListedUsers::load(config);
        checks.push((
            "users",
            read.map(|_| (Verdict::Fine, format!("{directory:?} can be read"))),
        ));
    }
    if config.cluster_secret_file.is_some() || config.is_account_the_secret() {
        checks.push(("secret", secret(config)));
    }
    if config.is_clustered() {
        let has_failed = checks.iter().any(|(_, checked)| checked.is_err());
        match Credentials::load(config) {
            Ok(credentials) => checks.extend(nodes(config, credentials)),
            Err(_) if has_failed => {}
            Err(error) => checks.push(("nodes", Err(error))),
        }
    }
    checks
}

fn listener(listener: &Listener) -> Checked {
    let name = &listener.name;
    let faults = preflight::listener_faults(listener).into_iter();
    let faults = Vec::from_iter(faults.map(|fault| format!("{fault:#}")));
    ensure!(faults.is_empty(), "{name}: {}", faults.join("; "));
    if !listener.protocol.has_tls() {
        return Ok((Verdict::Fine, format!("{name} has its logins")));
    }
    let server = tls::server_config(&listener.security, Occasion::Reload);
    let expiries = server.context(name.clone())?.expiries;
    let first = expiries.iter().min_by_key(|expiry| expiry.at);
    let first = first.with_context(|| format!("{name} has no certificate"))?;
    let (subject, days) = (&first.subject, first.seconds_left().div_euclid(86_400));
    let seen = match days {
        ..0 => format!("{name} has its key, but the certificate of {subject:?} has expired"),
        _ => format!("{name} has its key, and the certificate of {subject:?} has {days} days left"),
    };
    judged(
        seen,
        (days < SOON_DAYS).then_some("renew it, and send SIGHUP"),
    )
}

fn secret(config: &BrokerConfig) -> Checked {
    Secret::load(config)?;
    let Some(path) = &config.cluster_secret_file else {
        return Ok((
            Verdict::Fine,
            "it is the account with which nodes log in".into(),
        ));
    };
    let is_public = std::fs::metadata(path)?.permissions().mode() & 0o004 != 0;
    let advice = "but so can every user of this machine: chmod o-r it";
    judged(format!("{path:?} can be read"), is_public.then_some(advice))
}

fn nodes(config: &BrokerConfig, credentials: Credentials) -> Vec<(&'static str, Checked)> {
    let mut checks = Vec::new();
    if config.replication_listener().protocol.has_tls() {
        checks.push(("certificate", certificate_for_nodes(config)));
    }
    let judge = |greeted| match greeted {
        Greeted::Welcome(seen) => Ok((Verdict::Fine, seen)),
        Greeted::Unreachable(why) => judged(
            why,
            Some("start that voter, or check --voters and the firewall"),
        ),
        Greeted::Refused(why) => bail!(why),
    };
    match ThisThread::new() {
        Ok(thread) => {
            let answers = thread.block_on(greet_voters(config, Arc::new(credentials)));
            checks.extend(answers.into_iter().map(|answer| ("nodes", judge(answer))));
        }
        Err(error) => checks.push(("nodes", Err(error.into()))),
    }
    checks
}

/// Only a warning, since the other nodes may trust more than this one does.
fn certificate_for_nodes(config: &BrokerConfig) -> Checked {
    let listener = config.replication_listener();
    let mut hosts = vec![
        listener.advertised.host.clone(),
        config.quorum_listener()?.advertised.host,
    ];
    hosts.dedup();
    for host in &hosts {
        if let Err(error) = tls::check_as_peer(&listener.security, host) {
            let seen = format!("nodes with this trust store would refuse it at {host}");
            return judged(seen, Some(format!("{error:#}")));
        }
    }
    Ok((
        Verdict::Fine,
        format!(
            "nodes with this trust store believe it at {}",
            hosts.join(" and ")
        ),
    ))
}
