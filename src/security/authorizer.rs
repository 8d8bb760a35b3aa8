//! All ACLs, indexed, and the decisions of Kafka's StandardAuthorizer.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Bound;

use super::acl::{
    Acl, EVERY_USER, Hosts, Operation, Operations, PatternType, Permission, ResourceType, WILDCARD,
};

/// Who asks, and from where.
#[derive(Debug)]
pub struct Caller {
    pub principal: String,
    pub address: IpAddr,
    /// `allow.everyone.if.no.acl.found`
    pub may_use_unguarded: bool,
}

/// The entries of one pattern, by principal. A host that is not an address matches nobody.
type Entries = BTreeMap<String, BTreeMap<Acl, Option<Hosts>>>;
type ByName = BTreeMap<String, Entries>;

/// None of the inner maps is empty.
#[derive(Clone, Debug, Default)]
pub struct Acls(BTreeMap<(ResourceType, PatternType), ByName>);

impl Acls {
    /// Those of one pattern come together.
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.0
            .values()
            .flat_map(ByName::values)
            .flat_map(Entries::values)
            .flat_map(BTreeMap::keys)
    }

    pub fn insert(&mut self, acl: &Acl) {
        let by_name = self
            .0
            .entry((acl.resource_type, acl.pattern_type))
            .or_default();
        let entries = by_name.entry(acl.name.clone()).or_default();
        entries
            .entry(acl.principal.clone())
            .or_default()
            .insert(acl.clone(), Hosts::parse(&acl.host));
    }

    pub fn remove(&mut self, acl: &Acl) {
        let kind = (acl.resource_type, acl.pattern_type);
        let by_name = self.0.entry(kind).or_default();
        let entries = by_name.entry(acl.name.clone()).or_default();
        let own = entries.entry(acl.principal.clone()).or_default();
        own.remove(acl);
        if own.is_empty() {
            entries.remove(&acl.principal);
        }
        if entries.is_empty() {
            by_name.remove(&acl.name);
        }
        if by_name.is_empty() {
            self.0.remove(&kind);
        }
    }

    /// A few look-ups, however many entries there are for other names and principals.
    pub fn allowed(&self, caller: &Caller, resource_type: ResourceType, name: &str) -> Operations {
        let literal = self.0.get(&(resource_type, PatternType::Literal));
        let literal = [name, WILDCARD]
            .into_iter()
            .filter_map(|name| literal?.get(name));
        let prefixed = self.0.get(&(resource_type, PatternType::Prefixed));
        let prefixed = prefixed
            .into_iter()
            .flat_map(|by_name| prefixes_of(name, by_name));
        let (mut allowed, mut denied, mut is_guarded) = (0, 0, false);
        for entries in literal.chain(prefixed) {
            is_guarded = true;
            for acl in applying_to(caller, entries) {
                match acl.permission {
                    Permission::Allow => allowed |= acl.operation.allows(),
                    Permission::Deny => denied |= acl.operation.denies(),
                }
            }
        }
        if !is_guarded && caller.may_use_unguarded {
            !0
        } else {
            allowed & !denied
        }
    }

    /// Whether there could be a topic that the caller may write to.
    pub fn allow_writing_somewhere(&self, caller: &Caller) -> bool {
        let may_write = |name: &str| {
            self.allowed(caller, ResourceType::Topic, name) & Operation::Write.bit() != 0
        };
        let named = |pattern_type| {
            let patterns = self
                .0
                .get(&(ResourceType::Topic, pattern_type))
                .into_iter()
                .flatten();
            patterns
                .filter(|(_, entries)| applying_to(caller, entries).next().is_some())
                .map(|(name, _)| name)
        };
        // No topic's name holds a NUL, so it stands for "and anything after".
        may_write("\0")
            || named(PatternType::Literal).any(|name| may_write(name))
            || named(PatternType::Prefixed).any(|prefix| may_write(&format!("{prefix}\0")))
    }
}

fn applying_to<'a>(caller: &'a Caller, entries: &'a Entries) -> impl Iterator<Item = &'a Acl> {
    let own = [&caller.principal, EVERY_USER]
        .into_iter()
        .filter_map(|principal| entries.get(principal));
    own.flatten()
        .filter(|(_, hosts)| hosts.is_some_and(|hosts| hosts.contain(caller.address)))
        .map(|(acl, _)| acl)
}

/// Walks down the sorted names, skipping those that cannot begin `name`.
fn prefixes_of<'a>(name: &'a str, by_name: &'a ByName) -> impl Iterator<Item = &'a Entries> {
    let mut end = Bound::Included(name);
    std::iter::from_fn(move || {
        loop {
            let (candidate, entries) = by_name
                .range::<str, _>((Bound::Unbounded, end))
                .next_back()?;
            let shared = candidate
                .bytes()
                .zip(name.bytes())
                .take_while(|(left, right)| left == right)
                .count();
            if shared == candidate.len() {
                end = Bound::Excluded(candidate.as_str());
                return Some(entries);
            }
            end = Bound::Included(&name[..name.floor_char_boundary(shared)]);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::PatternType::*;
    use super::Permission::*;
    use super::*;
    use crate::security::acl::{ANY, Filter, MATCH};

    fn allow(operation: Operation, name: &str) -> Acl {
        Acl {
            resource_type: ResourceType::Topic,
            pattern_type: Literal,
            name: name.into(),
            principal: "User:app".into(),
            host: WILDCARD.into(),
            operation,
            permission: Allow,
        }
    }

    fn deny(operation: Operation, name: &str) -> Acl {
        let (permission, acl) = (Deny, allow(operation, name));
        Acl { permission, ..acl }
    }

    fn prefixed(mut acl: Acl) -> Acl {
        acl.pattern_type = Prefixed;
        acl
    }

    fn index(entries: &[Acl]) -> Acls {
        let mut acls = Acls::default();
        entries.iter().for_each(|acl| acls.insert(acl));
        acls
    }

    fn app(may_use_unguarded: bool) -> Caller {
        Caller {
            principal: "User:app".into(),
            address: [10, 1, 2, 3].into(),
            may_use_unguarded,
        }
    }

    fn allowed(entries: &[Acl], may_use_unguarded: bool) -> Operations {
        index(entries).allowed(&app(may_use_unguarded), ResourceType::Topic, "logs")
    }

    #[test]
    fn an_allow_implies_describe_and_a_deny_does_not() {
        let read = Read.bit();
        for (entries, expected) in [
            (&[][..], 0),
            (&[allow(Read, "logs")], read | Describe.bit()),
            (&[allow(Create, "*")], Create.bit()),
            (&[allow(All, "logs"), prefixed(deny(Read, "l"))], !read),
            (&[allow(Read, "logs"), deny(All, "*")], 0),
            (&[prefixed(allow(Read, "*"))], 0),
        ] {
            assert_eq!(allowed(entries, false), expected, "{entries:?}");
        }
    }

    #[test]
    fn anyones_entry_ends_the_openness_of_a_resource() {
        let others = |name| Acl {
            principal: "User:other".into(),
            ..allow(Read, name)
        };
        assert_eq!(allowed(&[others("metrics")], true), !0);
        assert_eq!(allowed(&[others("logs")], true), 0);
        let mut acls = index(&[others("logs")]);
        acls.remove(&others("logs"));
        assert_eq!(acls.allowed(&app(true), ResourceType::Topic, "logs"), !0);
    }

    #[test]
    fn hosts_are_addresses_or_networks() {
        for (host, fits) in [
            ("10.1.2.3", true),
            ("10.1.2.4", false),
            ("10.0.0.0/8", true),
            ("10.1.3.0/24", false),
            ("0.0.0.0/0", true),
            ("10.1.2.3/33", false),
            ("::1", false),
            ("::/0", false),
            ("::/64", false),
            ("::ffff:0:0/95", false),
            ("::ffff:10.1.2.3", true),
            ("::ffff:10.0.0.0/104", true),
            ("::ffff:11.0.0.0/104", false),
            ("10.9.9.9/8", true),
            ("10.0.0.0/08", true),
            ("localhost", false),
        ] {
            let entry = Acl {
                host: host.into(),
                principal: EVERY_USER.into(),
                ..allow(Read, "logs")
            };
            assert_eq!(allowed(&[entry], false) != 0, fits, "{host}");
        }
    }

    #[test]
    fn a_network_holds_only_its_own_family() {
        for (host, address, fits) in [
            ("::/0", "2001:db8::1", true),
            ("::/0", "::ffff:10.1.2.3", false),
            ("0.0.0.0/0", "::ffff:10.1.2.3", true),
            ("0.0.0.0/0", "::1", false),
            ("0:0:0:0:0:0:0:1", "::1", true),
            ("*", "::1", true),
        ] {
            let hosts = Hosts::parse(host).unwrap();
            assert_eq!(
                hosts.contain(address.parse().unwrap()),
                fits,
                "{host} {address}"
            );
        }
    }

    #[test]
    fn writing_somewhere_needs_an_allow_that_no_deny_covers() {
        let somewhere = |entries: &[Acl]| index(entries).allow_writing_somewhere(&app(false));
        assert!(!somewhere(&[allow(Read, "*")]));
        assert!(somewhere(&[prefixed(allow(Write, "a")), deny(Write, "a")]));
        let covered = [allow(Write, "ab"), deny(Write, "a")].map(prefixed);
        assert!(!somewhere(&covered));
        assert!(!somewhere(&[allow(Write, "a"), deny(All, "*")]));
    }

    #[test]
    fn the_index_agrees_with_a_scan() {
        let mut random = fastrand::Rng::with_seed(7);
        let word = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(1..5))
                .map(|_| ['a', 'b', 'é', 'è'][random.usize(..4)])
                .collect()
        };
        for _ in 0..300 {
            let mut entry = |_| {
                let operation = random.choice(&Operation::ALL[1..]).unwrap();
                Acl {
                    pattern_type: PatternType::ALL[random.usize(..2)],
                    ..allow(*operation, &word(&mut random))
                }
            };
            let entries: Vec<_> = (0..30).map(&mut entry).collect();
            let name = word(&mut random);
            let filter = Filter {
                resource_type: ANY,
                pattern_type: MATCH,
                name: Some(name.clone()),
                principal: None,
                host: None,
                operation: ANY,
                permission: ANY,
            };
            let scanned = entries
                .iter()
                .filter(|acl| filter.matches(acl))
                .fold(0, |all, acl| all | acl.operation.allows());
            assert_eq!(
                index(&entries).allowed(&app(false), ResourceType::Topic, &name),
                scanned,
                "{name}"
            );
        }
    }
}
