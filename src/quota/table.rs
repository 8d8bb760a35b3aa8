//! The quotas that are set, and Kafka's precedence among them.

use std::net::IpAddr;

use rpds::RedBlackTreeMapSync;

use super::{Entity, EntityType, Kind, Rate, Rates};

#[derive(Clone, Debug, Default)]
pub struct Quotas {
    /// Clones share it, so that a change costs the same however many quotas there are.
    by_entity: RedBlackTreeMapSync<Entity, Rates>,
    addresses: usize,
}

/// The quota that holds for somebody.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub kind: Kind,
    pub rate: Rate,
    /// What it is set on.
    pub entity: Entity,
    /// The same with names in place of defaults. All who have that in common share one allowance.
    pub account: Entity,
}

#[derive(Clone, Copy)]
enum Part {
    Named,
    Unnamed,
    Absent,
}
use Part::*;

/// Of a user and of a client id.
const PRECEDENCE: [(Part, Part); 8] = [
    (Named, Named),
    (Named, Unnamed),
    (Named, Absent),
    (Unnamed, Named),
    (Unnamed, Unnamed),
    (Unnamed, Absent),
    (Absent, Named),
    (Absent, Unnamed),
];

impl Quotas {
    #[inline]
    pub fn limits_clients(&self) -> bool {
        self.by_entity.size() > self.addresses
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entity, &Rates)> {
        self.by_entity.iter()
    }

    pub fn rates(&self, entity: &Entity) -> Rates {
        self.by_entity.get(entity).cloned().unwrap_or_default()
    }

    /// An entity without rates is removed.
    pub fn replace(&mut self, entity: &Entity, rates: &Rates) {
        let weight = usize::from(entity.is_address());
        if self.by_entity.remove_mut(entity) {
            self.addresses -= weight;
        }
        if !rates.is_empty() {
            self.by_entity.insert_mut(entity.clone(), rates.clone());
            self.addresses += weight;
        }
    }

    /// At most one of each kind.
    pub fn of_client(&self, user: &str, client_id: &str) -> Vec<Rule> {
        let mut rules = Vec::new();
        for (of_user, of_client) in PRECEDENCE {
            let parts = [
                (EntityType::User, user, of_user),
                (EntityType::ClientId, client_id, of_client),
            ];
            self.add_missing(&parts, &mut rules);
        }
        rules
    }

    pub fn of_address(&self, address: IpAddr) -> Option<Rule> {
        if self.addresses == 0 {
            return None;
        }
        let (name, mut rules) = (address.to_canonical().to_string(), Vec::new());
        for part in [Named, Unnamed] {
            self.add_missing(&[(EntityType::Ip, &name, part)], &mut rules);
        }
        rules.pop()
    }

    fn add_missing(&self, parts: &[(EntityType, &str, Part)], rules: &mut Vec<Rule>) {
        let entity_with = |fills_defaults: bool| {
            let part = |&(entity_type, name, part): &(EntityType, &str, Part)| match part {
                Absent => None,
                Unnamed if !fills_defaults => Some((entity_type, None)),
                Named | Unnamed => Some((entity_type, Some(name.to_owned()))),
            };
            Entity(parts.iter().filter_map(part).collect())
        };
        let entity = entity_with(false);
        for (&kind, &rate) in self.by_entity.get(&entity).into_iter().flatten() {
            if rules.iter().all(|rule| rule.kind != kind) {
                rules.push(Rule {
                    kind,
                    rate,
                    entity: entity.clone(),
                    account: entity_with(true),
                });
            }
        }
    }
}
