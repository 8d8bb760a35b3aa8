//! Where a client gets its tokens: from a file, or from an issuer for its id and secret.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::endpoint::{Endpoint, read_answer};
use super::message::token_message;
use super::simple_name;
use crate::config::{SecuritySettings, Settings};
use crate::host::side::lock;
use crate::security::jaas;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const HANDLER: &str = "sasl.login.callback.handler.class";

pub struct TokenSource {
    endpoint: Endpoint,
    /// The header that proves the client to the issuer. A file needs none.
    authorization: String,
    scope: Option<String>,
    extensions: Settings,
    /// With when to replace it, so that a thousand connections need one token.
    latest: Mutex<Option<(String, Instant)>>,
}

impl TokenSource {
    /// The client properties that it reads, in Java's and in librdkafka's spelling.
    pub const PROPERTIES: &[&str] = &[
        HANDLER,
        URL,
        "sasl.oauthbearer.client.credentials.client.id",
        "sasl.oauthbearer.client.credentials.client.secret",
        "sasl.oauthbearer.client.id",
        "sasl.oauthbearer.client.secret",
        "sasl.oauthbearer.extensions",
        "sasl.oauthbearer.method",
        "sasl.oauthbearer.scope",
    ];

    pub fn new(settings: &SecuritySettings) -> Result<Self> {
        const KAFKAS: &str = "OAuthBearerLoginCallbackHandler";
        ensure!(
            (settings.get(HANDLER)).is_none_or(|class| simple_name(class) == KAFKAS),
            "{HANDLER} must be unset or Kafka's {KAFKAS}, since Skidway runs no Java"
        );
        let options = jaas::oauth_client_options(settings)?;
        let url = (settings.get(URL)).with_context(|| format!("OAUTHBEARER needs {URL}"))?;
        let endpoint = Endpoint::new(url, &options).context(URL)?;
        let find = |name: &str, option: &str| {
            let own = |prefix| settings.get(&format!("sasl.oauthbearer.{prefix}{name}"));
            (own("client.credentials.").or(own(""))).or(options.get(option))
        };
        let authorization = match (
            find("client.id", "clientId"),
            find("client.secret", "clientSecret"),
        ) {
            (Some(id), Some(secret)) => {
                format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")))
            }
            _ if endpoint.is_file() => String::new(),
            _ => bail!(
                "{URL} needs sasl.oauthbearer.client.credentials.client.id and .secret, \
                 or clientId and clientSecret in sasl.jaas.config"
            ),
        };
        let listed = settings
            .get("sasl.oauthbearer.extensions")
            .unwrap_or_default();
        let listed = listed.split(',').filter_map(|pair| pair.split_once('='));
        let of_java = (options.0.iter())
            .filter_map(|(name, value)| Some((name.strip_prefix("extension_")?, value.as_str())));
        let extension = |(key, value): (&str, &str)| (key.trim().into(), value.trim().into());
        Ok(Self {
            endpoint,
            authorization,
            scope: find("scope", "scope").map(String::from),
            extensions: listed.chain(of_java).map(extension).collect(),
            latest: None.into(),
        })
    }

    /// The client's message, with a token that has at least half its life left. It may block.
    pub fn message(&self) -> Result<String> {
        let mut latest = lock(&self.latest);
        let fresh = match latest.take().filter(|(_, due)| Instant::now() < *due) {
            Some(fresh) => fresh,
            None => (self.obtain())
                .with_context(|| format!("cannot get a token from {}", self.endpoint))?,
        };
        Ok(token_message(&latest.insert(fresh).0, &self.extensions))
    }

    fn obtain(&self) -> Result<(String, Instant)> {
        let now = Instant::now();
        let Endpoint::Web(uri, agent) = &self.endpoint else {
            return Ok((self.endpoint.get()?.trim().into(), now));
        };
        let scope = self.scope.as_deref().map(|scope| ("scope", scope));
        let form = [("grant_type", "client_credentials")]
            .into_iter()
            .chain(scope);
        let request = agent.post(uri).header("Authorization", &self.authorization);
        let answer = read_answer(
            request
                .header("Accept", "application/json")
                .send_form(form)?,
        )?;
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        let token = answer["access_token"].as_str();
        let seconds = answer["expires_in"]
            .as_u64()
            .unwrap_or(0)
            .min(u32::MAX.into());
        let due = now + Duration::from_secs(seconds) / 2;
        Ok((token.context("its answer has no access_token")?.into(), due))
    }
}
