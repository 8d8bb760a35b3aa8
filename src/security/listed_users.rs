//! Users that come from a directory of password files, as a mounted Kubernetes Secret is.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use super::scram::{Credential, Hash};
use crate::config::BrokerConfig;

#[derive(Default)]
pub struct ListedUsers(BTreeMap<String, [Credential; Hash::ALL.len()]>);

impl ListedUsers {
    pub fn load(config: &BrokerConfig) -> Result<Self> {
        let Some(directory) = &config.users_dir else {
            return Ok(Self::default());
        };
        Self::read(Path::new(directory))
            .with_context(|| format!("cannot use skidway.users.dir {directory:?}"))
    }

    fn read(directory: &Path) -> Result<Self> {
        let mut users = BTreeMap::new();
        for entry in std::fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            let user = name.to_str().context("a file's name is not in UTF-8")?;
            // Kubernetes keeps its own entries there, and editors theirs.
            if user.starts_with('.') || user.ends_with('~') {
                continue;
            }
            let password = read_password(&entry.path())
                .with_context(|| format!("cannot read the password of {user:?}"))?;
            // The salt that an unknown user gets, so that comparing two nodes shows no name.
            let credential = |hash| {
                Credential::decoy(hash, user, Uuid::nil().as_bytes(), None).with_password(&password)
            };
            users.insert(user.into(), Hash::ALL.map(credential));
        }
        ensure!(!users.is_empty(), "it holds no user's file");
        Ok(Self(users))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn credential(&self, user: &str, hash: Hash) -> Option<&Credential> {
        self.0.get(user)?.iter().find(|it| it.hash == hash)
    }
}

fn read_password(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not in UTF-8");
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "it is empty");
    Ok(password.into())
}
