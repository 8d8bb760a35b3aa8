//! What would stop `serve` in a file of settings, found without starting or changing anything.

use super::authenticators::Authenticator;
use crate::config::{self, Listener, Settings, providers};

pub fn refusals(mut settings: Settings) -> Vec<String> {
    let mut faults = providers::resolve(&mut settings);
    let (refusals, listeners) = config::refusals(&settings);
    faults.extend(refusals.into_iter().map(Into::into));
    for listener in &listeners {
        let name = &listener.name;
        let with_name = |fault: anyhow::Error| fault.context(format!("listener {name}"));
        faults.extend(Authenticator::faults(listener).into_iter().map(with_name));
    }
    faults.iter().map(|fault| format!("{fault:#}")).collect()
}

pub fn listener_faults(listener: &Listener) -> Vec<anyhow::Error> {
    Authenticator::faults(listener)
}
