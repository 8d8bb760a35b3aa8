//! Kafka's rule for a key store that a client sets while the broker runs: it names the same
//! broker. Otherwise peers that check its name, or have ACLs for it, would turn it away.

use anyhow::{Result, ensure};

use super::Server;
use super::certificate::Certificate;
use crate::config::SecuritySettings;

const OTHER_SUBJECT: &str = "ssl.allow.dn.changes";
const FEWER_NAMES: &str = "ssl.allow.san.changes";

impl Server {
    pub fn check_succeeds(&self, old: &Self, settings: &SecuritySettings) -> Result<()> {
        let allows = |setting| settings.get(setting) == Some("true");
        for old in old.certificates() {
            let title = old.title();
            let has_subject = |new: &Certificate| {
                allows(OTHER_SUBJECT) || new.title().to_lowercase() == title.to_lowercase()
            };
            let mut heirs = self.certificates().filter(has_subject).peekable();
            ensure!(
                heirs.peek().is_some(),
                "the new key store has no certificate for {title}; see {OTHER_SUBJECT}"
            );
            ensure!(
                allows(FEWER_NAMES) || heirs.any(|new| new.has_alternative_names_of(&old)),
                "the new certificate lacks some of the alternative names of {title}; see {FEWER_NAMES}"
            );
        }
        Ok(())
    }

    fn certificates(&self) -> impl Iterator<Item = Certificate<'_>> {
        let chains = self.identities.chains();
        chains.filter_map(|chain| Certificate::parse(chain.first()?).ok())
    }
}
