//! The users who may log in with a password.

use std::collections::{BTreeMap, BTreeSet};

use rpds::RedBlackTreeMapSync;
use uuid::Uuid;

use super::{Change, Record, Refusal, id};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{CredentialInfo, ScramCredentialUpsertion};
use crate::security::scram::{Credential, Hash, ITERATIONS};

const SALT_BYTES_MAX: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Users {
    /// Clones share it, so that a change costs the same however many users there are.
    by_name: RedBlackTreeMapSync<String, BTreeMap<Hash, Credential>>,
    /// Chosen with the first user, so that a restart changes no unknown user's salt.
    decoy_seed: Uuid,
}

impl Users {
    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn describe(&self, user: &str) -> Vec<CredentialInfo> {
        let describe = |credential: &Credential| CredentialInfo {
            mechanism: credential.hash as i8,
            iterations: credential.iterations as i32,
        };
        self.credentials(user).map(describe).collect()
    }

    fn credentials(&self, user: &str) -> impl Iterator<Item = &Credential> {
        (self.by_name.get(user).into_iter()).flat_map(BTreeMap::values)
    }

    /// What a login is checked against: the user's credential for `hash`, or for any hash, or
    /// else a decoy that no password matches.
    pub fn credential_or_decoy(&self, user: &str, hash: Option<Hash>) -> Credential {
        let fits = |credential: &&Credential| hash.is_none_or(|hash| hash == credential.hash);
        // Made for known users too, so that both take as long.
        let model = self.by_name.values().flat_map(BTreeMap::values).find(fits);
        let decoy_hash = hash
            .or(model.map(|model| model.hash))
            .unwrap_or(Hash::Sha256);
        let decoy = Credential::decoy(decoy_hash, user, self.decoy_seed.as_bytes(), model);
        self.credentials(user).find(fits).unwrap_or(&decoy).clone()
    }

    pub(super) fn apply(&mut self, record: &Record) {
        match record {
            Record::CredentialSet { user, credential } => {
                let mut credentials = self.by_name.get(user).cloned().unwrap_or_default();
                credentials.insert(credential.hash, credential.clone());
                self.by_name.insert_mut(user.clone(), credentials);
            }
            Record::CredentialRemoved { user, hash } => {
                if let Some(credentials) = self.by_name.get_mut(user) {
                    credentials.remove(hash);
                    if credentials.is_empty() {
                        self.by_name.remove_mut(user);
                    }
                }
            }
            Record::DecoySeedChosen { seed } => self.decoy_seed = *seed,
            _ => {}
        }
    }

    pub(super) fn snapshot(&self) -> Vec<Record> {
        let seed = Some(self.decoy_seed).filter(|seed| !seed.is_nil());
        let mut records = Vec::from_iter(seed.map(|seed| Record::DecoySeedChosen { seed }));
        for (user, credentials) in &self.by_name {
            for credential in credentials.values().cloned() {
                let user = user.clone();
                records.push(Record::CredentialSet { user, credential });
            }
        }
        records
    }
}

/// Changes to one user.
#[derive(Default)]
pub struct UserEdit {
    /// The codes of mechanisms.
    pub removed: Vec<i8>,
    pub set: Vec<ScramCredentialUpsertion>,
}

impl Change {
    pub fn edit_user(&mut self, user: &str, edit: &UserEdit) -> Result<(), Refusal> {
        if user.is_empty() {
            return Err(unacceptable("Username must not be empty".into()));
        }
        let mut named = BTreeSet::new();
        let mut hash_of = |code| match Hash::from_code(code) {
            None => Err(Refusal::new(
                ErrorCode::UNSUPPORTED_SASL_MECHANISM,
                "Unknown SCRAM mechanism",
            )),
            Some(hash) if named.insert(hash) => Ok(hash),
            Some(_) => Err(Refusal::new(
                ErrorCode::DUPLICATE_RESOURCE,
                "A user credential cannot be altered twice in the same request",
            )),
        };
        let users = &self.image.users;
        let mut records = Vec::new();
        for &code in &edit.removed {
            let hash = hash_of(code)?;
            if !users.credentials(user).any(|known| known.hash == hash) {
                return Err(Refusal::new(
                    ErrorCode::RESOURCE_NOT_FOUND,
                    "Attempt to delete a user credential that does not exist",
                ));
            }
            let user = user.into();
            records.push(Record::CredentialRemoved { user, hash });
        }
        for given in &edit.set {
            let (user, credential) = (user.into(), credential(hash_of(given.mechanism)?, given)?);
            records.push(Record::CredentialSet { user, credential });
        }
        if users.decoy_seed.is_nil() {
            records.push(Record::DecoySeedChosen { seed: id::random() });
        }
        records.into_iter().for_each(|record| self.push(record));
        Ok(())
    }
}

fn credential(hash: Hash, given: &ScramCredentialUpsertion) -> Result<Credential, Refusal> {
    let iterations = u32::try_from(given.iterations).unwrap_or(0);
    let (least, most) = ITERATIONS.into_inner();
    let (salt, password, bytes) = (&given.salt, &given.salted_password, hash.output_bytes());
    let fault = if !ITERATIONS.contains(&iterations) {
        format!("Iterations must be from {least} to {most}")
    } else if !(1..=SALT_BYTES_MAX).contains(&salt.len()) {
        format!("The salt must have 1 to {SALT_BYTES_MAX} bytes")
    } else if password.len() != bytes {
        format!("The salted password must have {bytes} bytes")
    } else {
        return Ok(Credential::new(hash, iterations, salt, password));
    };
    Err(unacceptable(fault))
}

fn unacceptable(message: String) -> Refusal {
    Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message)
}
