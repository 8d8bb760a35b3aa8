//! Whom a quota is for, what it limits, and to what.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::config::excerpt;
use crate::protocol::messages::QuotaEntity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EntityType {
    User,
    ClientId,
    Ip,
}

impl EntityType {
    pub const ALL: [Self; 3] = [Self::User, Self::ClientId, Self::Ip];

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::ClientId => "client-id",
            Self::Ip => "ip",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// An address has many spellings. `None` if the name is no address, but should be one.
    pub fn canonical(self, name: &str) -> Option<String> {
        match self {
            Self::Ip => Some(name.parse::<IpAddr>().ok()?.to_canonical().to_string()),
            _ => Some(name.into()),
        }
    }
}

/// A user, a client id, both, or an address. A part without a name is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entity(pub(super) BTreeMap<EntityType, Option<String>>);

impl Entity {
    pub fn new(parts: &[QuotaEntity]) -> Result<Self, String> {
        let mut entity = BTreeMap::new();
        for part in parts {
            let shown = excerpt(&part.entity_type);
            let entity_type = EntityType::named(&part.entity_type).ok_or_else(|| {
                format!("The entity types are user, client-id and ip, not {shown:?}.")
            })?;
            let name = match part.entity_name.as_deref() {
                None => None,
                Some("") => return Err(format!("The name of a {shown} cannot be empty.")),
                Some(name) => Some(
                    (entity_type.canonical(name))
                        .ok_or_else(|| format!("{:?} is not an IP address.", excerpt(name)))?,
                ),
            };
            entity.insert(entity_type, name);
        }
        match entity.len() {
            0 => Err("A quota needs a user, a client id or an address.".into()),
            2.. if entity.contains_key(&EntityType::Ip) => {
                Err("An ip cannot be combined with a user or a client id.".into())
            }
            _ => Ok(Self(entity)),
        }
    }

    pub fn parts(&self) -> &BTreeMap<EntityType, Option<String>> {
        &self.0
    }

    pub fn to_wire(&self) -> Vec<QuotaEntity> {
        let part = |(entity_type, name): (&EntityType, &Option<String>)| QuotaEntity {
            entity_type: entity_type.name().into(),
            entity_name: name.clone(),
        };
        self.0.iter().map(part).collect()
    }

    pub(super) fn is_address(&self) -> bool {
        self.0.contains_key(&EntityType::Ip)
    }

    /// The kind and rate of a quota that this entity may have.
    pub fn check(&self, key: &str, value: f64) -> Result<(Kind, Rate), String> {
        let fits = |kind: &Kind| (*kind == Kind::ConnectionCreationRate) == self.is_address();
        let Some(kind) = Kind::named(key).filter(fits) else {
            let keys = Vec::from_iter(Kind::ALL.into_iter().filter(fits).map(Kind::name));
            let (key, keys) = (excerpt(key), keys.join(", "));
            return Err(format!(
                "{key:?} is not a quota of this entity, which may have {keys}."
            ));
        };
        let most = match kind {
            Kind::RequestPercentage | Kind::ControllerMutationRate => None,
            Kind::ConnectionCreationRate => Some(f64::from(i32::MAX)),
            Kind::ProducerByteRate | Kind::ConsumerByteRate => Some(i64::MAX as f64),
        };
        let rate = Rate::new(value).ok_or_else(|| format!("{key} must be a number above 0."))?;
        match most {
            Some(most) if value > most || value.fract() != 0.0 => {
                Err(format!("{key} must be a whole number up to {most}."))
            }
            _ => Ok((kind, rate)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ProducerByteRate,
    ConsumerByteRate,
    RequestPercentage,
    ControllerMutationRate,
    ConnectionCreationRate,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::ProducerByteRate,
        Self::ConsumerByteRate,
        Self::RequestPercentage,
        Self::ControllerMutationRate,
        Self::ConnectionCreationRate,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ProducerByteRate => "producer_byte_rate",
            Self::ConsumerByteRate => "consumer_byte_rate",
            Self::RequestPercentage => "request_percentage",
            Self::ControllerMutationRate => "controller_mutation_rate",
            Self::ConnectionCreationRate => "connection_creation_rate",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }
}

pub type Rates = BTreeMap<Kind, Rate>;

/// Finite and above 0. It is stored as text, since JSON's numbers may not read back exactly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Rate(f64);

impl Eq for Rate {}

impl Rate {
    pub fn new(value: f64) -> Option<Self> {
        (value.is_finite() && value > 0.0).then_some(Self(value))
    }

    pub fn get(self) -> f64 {
        self.0
    }

    /// As the protocol's messages hold a float.
    pub fn to_bits(self) -> i64 {
        self.0.to_bits() as i64
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        rate.to_string()
    }
}

impl TryFrom<String> for Rate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        (text.parse().ok().and_then(Self::new)).ok_or("a quota must be a number above 0")
    }
}
