//! Whether a listener that takes tokens can read its issuer's keys.

use super::{Checked, Verdict, judged};
use crate::config::Listener;
use crate::security::oauth::KeySource;

pub fn keys(listener: &Listener) -> Checked {
    let (name, source) = (&listener.name, KeySource::of(listener)?);
    match source.count_keys() {
        Ok(count) => judged(
            format!("listener {name} believes tokens by {count} of the issuer's keys"),
            source.warning(),
        ),
        Err(error) => Ok((
            Verdict::Warning,
            format!("{error:#}; until that is mended, no token logs in on listener {name}"),
        )),
    }
}
