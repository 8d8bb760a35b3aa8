//! The first look at a broker's settings, each by itself.

use super::foreign::{self, Foreign};
use super::setting::{ConfigError, excerpt};
use super::{
    BrokerConfig, Listener, Settings, broker_setting, connections, listener, security, unknown,
};

#[derive(Default)]
pub(super) struct Review {
    /// Our own, in their stored form.
    pub given: Settings,
    pub notices: Vec<String>,
    /// By the setting's name. No message holds a value that may be a password.
    pub refusals: Vec<(String, ConfigError)>,
}

impl Review {
    pub fn of(settings: &Settings) -> Self {
        let mut review = Self::default();
        let (mut without_effect, mut unknown) = (Vec::new(), Vec::new());
        for (name, value) in settings {
            let mut take = || {
                if let Some((_, setting)) = security::per_listener(name) {
                    return setting.check(value).map(drop);
                }
                if let Some(setting) =
                    broker_setting(name).or_else(|| connections::per_listener(name))
                {
                    let mut value = in_our_spelling(name, value);
                    review
                        .notices
                        .extend(connections::lower_receive_size(name, &mut value));
                    let value = setting.check(&value)?;
                    review.given.insert(name.clone(), value);
                    without_effect.extend((!setting.has_effect).then(|| excerpt(name)));
                    return Ok(());
                }
                match foreign::classify(name, value) {
                    Foreign::Harmless => without_effect.push(excerpt(name)),
                    Foreign::Unknown => unknown.push(unknown::check(name, value, settings)?),
                    Foreign::Security => return Err(foreign::unsupported_security(name)),
                    Foreign::TieredStorage => {
                        let cause = "cannot be true: Skidway has no tiered storage";
                        return Err(ConfigError(format!("{name} {cause}")));
                    }
                }
                Ok(())
            };
            if let Err(refusal) = take() {
                review.refusals.push((name.clone(), refusal));
            }
        }
        for (text, names) in [
            ("these settings have no effect in Skidway", without_effect),
            (
                "these are not a broker's settings, and are ignored",
                unknown,
            ),
        ] {
            if !names.is_empty() {
                review.notices.push(format!("{text}: {}", names.join(", ")));
            }
        }
        review
    }
}

/// Kafka has further ways to write some values.
fn in_our_spelling(name: &str, value: &str) -> String {
    let number = value.trim().parse::<i64>().unwrap_or(0);
    match name {
        "connections.max.reauth.ms" if number < 0 => "0".into(),
        "connections.max.idle.ms"
        | "log.retention.hours"
        | "log.retention.minutes"
        | "log.retention.ms"
            if number < 0 =>
        {
            "-1".into()
        }
        "replica.lag.time.max.ms" if number > i32::MAX.into() => i32::MAX.to_string(),
        "group.coordinator.rebalance.protocols" => value.to_lowercase(),
        "group.consumer.assignors" => {
            let package = "org.apache.kafka.coordinator.group.assignor";
            let value = value.replace(&format!("{package}.UniformAssignor"), "uniform");
            value.replace(&format!("{package}.RangeAssignor"), "range")
        }
        _ => value.into(),
    }
}

/// Unlike [`BrokerConfig::new`], this goes on after a refusal. It also returns the listeners, if
/// they can be told, so that their files can be tried.
pub fn refusals(settings: &Settings) -> (Vec<ConfigError>, Vec<Listener>) {
    let Review {
        mut given,
        refusals,
        ..
    } = Review::of(settings);
    let (mut rest, mut found) = (settings.clone(), Vec::new());
    for (name, refusal) in refusals {
        rest.remove(&name);
        found.push(refusal);
    }
    found.extend(BrokerConfig::new(&rest).err());
    let listeners = listener::from_settings(&given).and_then(|mut listeners| {
        security::share_out(&rest, &mut given, &mut listeners, &mut Vec::new())?;
        Ok(listeners)
    });
    let listeners = listeners.unwrap_or_else(|refusal| {
        found.extend((!found.contains(&refusal)).then_some(refusal));
        Vec::new()
    });
    (found, listeners)
}

#[cfg(test)]
mod tests {
    use super::Review;
    use crate::config::tests::notices;

    #[test]
    fn a_file_that_counts_on_kafkas_default_listener_gets_a_notice() {
        for (host, is_named) in [("broker.example.com", true), ("localhost", false)] {
            let notices = notices(&format!("advertised.listeners=PLAINTEXT://{host}:9092"));
            assert_eq!(notices.contains("listeners is not set"), is_named);
        }
    }

    #[test]
    fn kafkas_other_spellings_of_a_value_mean_the_same() {
        let class = "org.apache.kafka.coordinator.group.assignor.RangeAssignor";
        for (name, value, meant) in [
            ("log.retention.hours", "-5", "-1"),
            ("connections.max.reauth.ms", "-1", "0"),
            ("sasl.server.max.receive.size", "104857600", "1048576"),
            ("replica.lag.time.max.ms", "9000000000", "2147483647"),
            (
                "group.coordinator.rebalance.protocols",
                "CLASSIC",
                "classic",
            ),
            ("group.consumer.assignors", class, "range"),
        ] {
            let review = Review::of(&crate::config::settings(&[(name, value)]));
            assert_eq!(review.given[name], meant);
        }
    }
}
