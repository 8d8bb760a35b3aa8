//! The settings of TLS and SASL, which each listener may have its own values for.

use std::fmt;

use super::broker::row;
use super::listener::{Listener, SecurityProtocol, is_controller, split_prefix};
use super::setting::{ConfigError, Kind, Setting, excerpt, int, list_items, long, nearest};
use super::{Settings, broker_setting};

const PER_LISTENER: &str = "listener.name.";
const CLIENT_AUTH: &str = "ssl.client.auth";
pub const JAAS_FILE: &str = "java.security.auth.login.config";
pub const JWKS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
const MECHANISMS: &str = "sasl.enabled.mechanisms";
/// Stands in the broker's general settings for a secret, which only its listener holds.
const HIDDEN: &str = "[hidden]";

#[rustfmt::skip]
pub(super) const ROWS: &[Setting] = &[
    row("ssl.keystore.type", Kind::Text, &[], "JKS, PKCS12 or PEM. The file itself shows which, so it need not be set."),
    row("ssl.keystore.location", Kind::Text, &[], "A file with the private key and its certificate chain."),
    row("ssl.keystore.password", Kind::Secret, &[], "The password of a JKS or PKCS12 key store."),
    row("ssl.keystore.key", Kind::Secret, &[], "The private key itself, in place of a file."),
    row("ssl.keystore.certificate.chain", Kind::Secret, &[], "The certificate chain itself, in place of a file."),
    row("ssl.key.password", Kind::Secret, &[], "The password of the key. Unset: the key store's."),
    row("ssl.truststore.type", Kind::Text, &[], "JKS, PKCS12 or PEM, as for the key store."),
    row("ssl.truststore.location", Kind::Text, &[], "A file with the trusted authorities, and with peers that are trusted themselves."),
    row("ssl.truststore.password", Kind::Secret, &[], "The password of the trust store. A JKS store can be read without it."),
    row("ssl.truststore.certificates", Kind::Secret, &[], "The trusted certificates themselves, in place of a file."),
    row("ssl.allow.dn.changes", Kind::Boolean, &["false"], "Whether a key store that a client sets while running may have another subject."),
    row("ssl.allow.san.changes", Kind::Boolean, &["false"], "Whether it may lack some of the alternative names that the one in use has."),
    row(CLIENT_AUTH, Kind::Choice(&["none", "requested", "required"]), &["none"],
        "Whether clients show a certificate. A SASL_SSL listener heeds it only under its own prefix."),
    row("ssl.enabled.protocols", Kind::List(&[]), &["TLSv1.2,TLSv1.3"], "The versions of TLS. Older ones may be listed, but are never offered."),
    row("ssl.protocol", Kind::Text, &["TLSv1.3"], "The newest version in which this node calls others. As in Kafka, it does not limit clients."),
    row("ssl.cipher.suites", Kind::List(&[]), &[], "The cipher suites to allow, the preferred first. Unset: all that Skidway has."),
    row("ssl.endpoint.identification.algorithm", Kind::Text, &["https"], "Empty: this node does not check the names in other nodes' certificates."),
    row("ssl.principal.mapping.rules", Kind::Text, &["DEFAULT"], "How a certificate's subject becomes a user's name."),
    row(MECHANISMS, Kind::List(&[]), &["SCRAM-SHA-256,SCRAM-SHA-512"], "How clients of a SASL listener may log in: by these two, PLAIN or OAUTHBEARER."),
    row(JWKS_URL, Kind::Text, &[], "Where the issuer of tokens has its keys: an https, http or file: address. Without it OAUTHBEARER is not offered."),
    row("sasl.oauthbearer.jwks.endpoint.refresh.ms", long(0), &["3600000"], "How often those keys are read. A token by an unknown key has them read at once."),
    row("sasl.oauthbearer.expected.audience", Kind::List(&[]), &[], "A token's aud must hold one of these."),
    row("sasl.oauthbearer.expected.issuer", Kind::Text, &[], "A token's iss must be this."),
    row("sasl.oauthbearer.allow.unverified.audience", Kind::Boolean, &["false"], "Whether the expected audience may be unset, so that any will do."),
    row("sasl.oauthbearer.allow.unverified.issuer", Kind::Boolean, &["false"], "Whether the expected issuer may be unset, so that any will do."),
    row("sasl.oauthbearer.clock.skew.seconds", int(0), &["30"], "How far the issuer's clock may differ from this node's."),
    row("sasl.oauthbearer.sub.claim.name", Kind::Text, &["sub"], "The claim that holds the user's name."),
    row("sasl.oauthbearer.jwt.validator.class", Kind::Text, &[], "Only Kafka's DefaultJwtValidator and BrokerJwtValidator are accepted, and they mean the same."),
    row(JAAS_FILE, Kind::Text, &[], "A JAAS file with PLAIN's users. Unset: the one that -D names in KAFKA_OPTS."),
];

/// These exist only under a listener's prefix.
#[rustfmt::skip]
const JAAS_ROWS: &[Setting] = &[
    row("oauthbearer.sasl.jaas.config", Kind::Secret, &[], ""),
    row("oauthbearer.sasl.server.callback.handler.class", Kind::Text, &[], ""),
    row("plain.sasl.jaas.config", Kind::Secret, &[], ""),
    row("scram-sha-256.sasl.jaas.config", Kind::Secret, &[], ""),
    row("scram-sha-512.sasl.jaas.config", Kind::Secret, &[], ""),
];

/// The `ssl.*` and `sasl.*` settings of one listener or client. They are never printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct SecuritySettings(pub Settings);

impl SecuritySettings {
    /// A blank value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn get_or_default(&self, name: &str) -> &str {
        self.get(name)
            .or_else(|| broker_setting(name)?.default)
            .unwrap_or_default()
    }
}

impl Listener {
    /// Whether it offers OAUTHBEARER. Without the issuer's keys, Kafka would take unsigned tokens.
    pub fn takes_tokens(&self) -> bool {
        self.protocol.has_sasl()
            && self.security.get(JWKS_URL).is_some()
            && list_items(self.security.get_or_default(MECHANISMS)).any(|it| it == "OAUTHBEARER")
    }
}

impl fmt::Debug for SecuritySettings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

/// Splits `listener.name.<listener>.<setting>`, for the settings of this file.
pub(super) fn per_listener(name: &str) -> Option<(&str, &'static Setting)> {
    let (listener, rest) = split_prefix(name)?;
    // These may have the mechanism in front as well.
    let bare = rest.strip_prefix("oauthbearer.");
    let rest = bare
        .filter(|it| it.starts_with("sasl.oauthbearer."))
        .unwrap_or(rest);
    let setting = ROWS
        .iter()
        .chain(JAAS_ROWS)
        .find(|setting| setting.name == rest)?;
    Some((listener, setting))
}

/// The setting of this file that `wrong` misses by a typing error or two.
pub(super) fn meant_by(wrong: &str) -> Option<String> {
    let (plain, jaas) = split_prefix(wrong).map_or((wrong, &[][..]), |it| (it.1, JAAS_ROWS));
    let names = ROWS.iter().chain(jaas).map(|setting| setting.name);
    let (edits, right) = nearest(plain, names)?;
    let prefix = excerpt(wrong.strip_suffix(plain)?);
    (edits <= 2).then(|| format!("{prefix}{right}"))
}

/// Gives each listener its values, and takes the secrets out of `given`.
pub(super) fn share_out(
    settings: &Settings,
    given: &mut Settings,
    listeners: &mut [Listener],
    notices: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let has_tls = listeners.iter().any(|listener| listener.protocol.has_tls());
    let has_sasl = listeners
        .iter()
        .any(|listener| listener.protocol.has_sasl());
    for (family, is_used, protocols) in [
        ("ssl.", has_tls, "SSL"),
        ("sasl.", has_sasl, "SASL_PLAINTEXT"),
    ] {
        if !is_used && given.keys().any(|name| name.starts_with(family)) {
            notices.push(format!("the {family}* settings have no effect, since no listener is {protocols} or SASL_SSL"));
        }
    }
    for setting in ROWS {
        let Some(value) = given.get_mut(setting.name) else {
            continue;
        };
        for listener in listeners.iter_mut() {
            if setting.name != CLIENT_AUTH || listener.protocol != SecurityProtocol::SaslSsl {
                listener
                    .security
                    .0
                    .insert(setting.name.into(), value.clone());
            } else if value != "none" {
                let (name, prefix) = (&listener.name, listener.name.to_lowercase());
                notices.push(format!(
                    "as in Kafka, listener {name} heeds {PER_LISTENER}{prefix}.{CLIENT_AUTH} and not {CLIENT_AUTH}"
                ));
            }
        }
        if matches!(setting.kind, Kind::Secret) {
            *value = HIDDEN.into();
        }
    }
    for (name, value) in settings {
        let Some((owner, setting)) = per_listener(name) else {
            continue;
        };
        if settings.contains_key(&format!(
            "{PER_LISTENER}{owner}.oauthbearer.{}",
            setting.name
        )) && setting.name.starts_with("sasl.oauthbearer.")
            && !name.contains(".oauthbearer.sasl.oauthbearer.")
        {
            continue;
        }
        let is_owner = |name: &str| name.trim().eq_ignore_ascii_case(owner);
        let value = setting.check(value)?;
        match listeners
            .iter_mut()
            .find(|listener| is_owner(&listener.name))
        {
            Some(listener) => {
                if setting.name.contains("oauthbearer.") && !listener.protocol.has_sasl() {
                    let shown = excerpt(name);
                    notices.push(format!(
                        "{shown} has no effect, since that listener has no SASL"
                    ));
                }
                listener.security.0.insert(setting.name.into(), value);
            }
            None if is_controller(given, owner) => {}
            None => {
                let shown = excerpt(name);
                let is_misspelt = |listener: &Listener| {
                    strsim::osa_distance(&listener.name, &excerpt(owner).to_uppercase()) == 1
                };
                if has_tls && setting.name == CLIENT_AUTH && value != "none"
                    || listeners.iter().any(is_misspelt) && !has_twin(settings, listeners, setting)
                {
                    return Err(ConfigError(format!(
                        "{shown} is a security setting for a listener that does not exist; see listeners"
                    )));
                }
                notices.push(format!(
                    "{shown} has no effect, since no listener has that name"
                ));
            }
        }
    }
    for listener in listeners.iter().filter(|it| it.protocol.has_sasl()) {
        let enabled = list_items(listener.security.get_or_default(MECHANISMS));
        let is_ours = |name: &&str| ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"].contains(name);
        for missing in enabled.filter(|name| !is_ours(name)).map(excerpt) {
            let cause = match missing.as_str() {
                "OAUTHBEARER" if listener.takes_tokens() => continue,
                "OAUTHBEARER" => format!("which needs {JWKS_URL}"),
                _ => "which Skidway lacks".into(),
            };
            let name = &listener.name;
            notices.push(format!(
                "listener {name} does not offer {missing} of {MECHANISMS}, {cause}"
            ));
        }
    }
    Ok(())
}

/// Whether a listener that does exist has its own value of this setting.
fn has_twin(settings: &Settings, listeners: &[Listener], setting: &Setting) -> bool {
    listeners.iter().any(|listener| {
        let owner = listener.name.to_lowercase();
        settings.contains_key(&format!("{PER_LISTENER}{owner}.{}", setting.name))
    })
}
