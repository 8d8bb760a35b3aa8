//! Whether a settings file means a node alone or one of a cluster. A file of a Kafka cluster must
//! never give a node that runs alone: its clients would write to separate brokers unawares.

use super::broker::text;
use super::cluster::is_loopback;
use super::setting::list_items;
use super::{Address, BrokerConfig, ConfigError, Settings, Voters};
use crate::ids::NodeId;

const VOTERS: &str = "controller.quorum.voters";
const SERVERS: &str = "controller.quorum.bootstrap.servers";
const QUORUM_OF_ONE: &str = "skidway.quorum.of.one";
const ROLES: &str = "process.roles";
const ZOOKEEPER: &str = "zookeeper.connect";
/// A value above 1 in any of these shows that the file was written for several brokers.
pub(super) const REPLICA_COUNTS: [&str; 4] = [
    "default.replication.factor",
    "min.insync.replicas",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
];

fn has_role(settings: &Settings, role: &str) -> bool {
    list_items(text(settings, ROLES)).any(|item| item == role)
}

pub(super) fn check_roles(settings: &Settings) -> Result<(), ConfigError> {
    let roles = text(settings, ROLES);
    let reason = if list_items(roles).any(|role| role != "broker" && role != "controller") {
        "String must be one of: broker, controller"
    } else if has_role(settings, "controller") && !has_role(settings, "broker") {
        "Skidway has no separate controllers: every node is a broker too. Remove this node, and \
         list three of the brokers in each broker's controller.quorum.voters, as ID@HOST:9093. \
         Or set broker,controller here, and add a listener for clients"
    } else {
        return Ok(());
    };
    Err(ConfigError::invalid(ROLES, roles, reason))
}

fn is_same_host(one: &Address, other: &Address) -> bool {
    let is_localhost =
        |address: &Address| ["localhost", "127.0.0.1", "::1"].contains(&&*address.host);
    one.host.eq_ignore_ascii_case(&other.host) || (is_localhost(one) && is_localhost(other))
}

impl BrokerConfig {
    /// Settles `voters`. `settings` also has those of Kafka's that have no row here.
    pub(super) fn find_quorum(
        &mut self,
        settings: &Settings,
        notices: &mut Vec<String>,
    ) -> Result<(), ConfigError> {
        let is_controller = has_role(settings, "controller");
        let is_only_broker = has_role(settings, "broker") && !is_controller;
        self.quorum_auto_join &= !is_only_broker;
        let list = text(&self.given, SERVERS);
        let servers =
            Voters::without_ids(list).map_err(|why| ConfigError::invalid(SERVERS, list, why))?;
        let names_a_quorum = self.is_clustered() || !servers.0.is_empty();

        // A Kafka that runs alone names itself as the only voter. Its settings must not make this
        // node a cluster, since that cannot be undone.
        let expects_others = self.quorum_auto_join || text(&self.given, QUORUM_OF_ONE) == "true";
        let mut ignored = None;
        if !expects_others && matches!(self.voters.0[..], [(Some(id), _)] if id == self.node_id) {
            self.voters = Voters::default();
            ignored = Some(VOTERS);
        }
        match &servers.0[..] {
            _ if self.is_clustered() => {}
            [(_, only)]
                if !expects_others && !is_only_broker && self.is_at(only, is_controller)? =>
            {
                ignored = ignored.or(Some(SERVERS));
            }
            _ => self.voters = servers,
        }
        self.check_node_id()?;
        let listener = self.controller_listener("listeners")?;
        if self.is_clustered() {
            let is_unreachable = |(_, it): &(_, Address)| it.is_wildcard() || it.port == 0;
            if self.voters.0.iter().any(is_unreachable) {
                let name = self.voters.0[0].0.map_or(SERVERS, |_| VOTERS);
                let reason =
                    "Each voter needs a host and a port that the other nodes can connect to";
                return Err(ConfigError::invalid(name, text(&self.given, name), reason));
            }
            if is_controller && listener.is_none() && self.voters.0[0].0.is_none() {
                return Err(ConfigError(format!(
                    "{SERVERS} has no ids, so a controller needs its own address in listeners, \
                     such as CONTROLLER://:9093"
                )));
            }
            return Ok(());
        }
        if let Some(name) = ignored {
            self.given.remove(name);
            notices.push(format!(
                "{name} names only this node, so it runs alone; \
                 for a cluster that others can join, set {QUORUM_OF_ONE}=true"
            ));
        }
        if let Some((name, _)) = listener {
            notices.push(format!(
                "listener {name} is for Kafka's controller and is not opened"
            ));
        }
        match self.sign_of_a_cluster(settings, is_only_broker) {
            Some((name, sign)) if !names_a_quorum => Err(ConfigError(format!(
                "{sign}, so these settings are those of a cluster, but they name no quorum and this \
                 node would run alone; set {VOTERS}, or remove {name} to run alone"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether `address` is this node's controller listener, as far as the settings show.
    fn is_at(&self, address: &Address, is_controller: bool) -> Result<bool, ConfigError> {
        let matches =
            |own: &Address| is_same_host(own, address) && [0, address.port].contains(&own.port);
        let advertised = self.controller_listener("advertised.listeners")?;
        if address.is_wildcard() || advertised.is_some_and(|(_, own)| matches(&own)) {
            return Ok(true);
        }
        Ok(match self.controller_listener("listeners")? {
            // `--listen` has replaced the file's listeners.
            None => is_controller && is_loopback(address),
            Some((_, bind)) if bind.is_wildcard() && bind.port == address.port => {
                let machine = rustix::system::uname();
                let mut listeners = self.listeners.iter();
                is_loopback(address)
                    || machine.nodename().to_bytes() == address.host.as_bytes()
                    || listeners.any(|listener| is_same_host(&listener.advertised, address))
            }
            Some((_, bind)) => matches(&bind),
        })
    }

    fn check_node_id(&self) -> Result<(), ConfigError> {
        let fault = match self.given.get("broker.id").map(String::as_str) {
            Some("-1") if self.is_clustered() && !self.given.contains_key("node.id") => {
                "broker.id=-1 asks for a generated id, and Skidway generates none; \
                 give each node of the cluster a node.id of its own"
            }
            Some(id) if id != "-1" && self.is_clustered() && id != self.node_id.to_string() => {
                "broker.id and node.id differ; remove broker.id"
            }
            _ => return Ok(()),
        };
        Err(ConfigError(fault.into()))
    }

    /// The setting that stands for other nodes, and what shows that there are some.
    fn sign_of_a_cluster(
        &self,
        settings: &Settings,
        is_only_broker: bool,
    ) -> Option<(&'static str, String)> {
        if is_only_broker {
            return Some((ROLES, format!("{ROLES} is broker alone")));
        }
        let servers = list_items(text(settings, ZOOKEEPER)).count();
        let is_above_one = |name: &&str| self.given.get(*name).is_some_and(|count| count != "1");
        let sign = if servers == 0 {
            return None;
        } else if servers > 1 {
            "names several servers".into()
        } else if let Some(name) = REPLICA_COUNTS.into_iter().find(is_above_one) {
            format!("is set and {name} is above 1")
        } else if self.node_id > NodeId(1) {
            format!("is set and this is broker {}", self.node_id)
        } else if self.given.get("broker.id").is_some_and(|id| id == "-1") {
            "is set and broker.id is -1".into()
        } else {
            return None;
        };
        Some((ZOOKEEPER, format!("{ZOOKEEPER} {sign}")))
    }
}

#[cfg(test)]
mod tests {
    use crate::config::tests::{assert_refused, broker};

    fn file(words: &str) -> String {
        words.replace(' ', "\n").replace("SERVERS", super::SERVERS)
    }

    const BOTH: &str =
        "process.roles=broker,controller listeners=PLAINTEXT://:9092,CONTROLLER://:9093";

    #[test]
    fn a_list_makes_a_cluster_unless_it_names_only_this_node() {
        for (lines, voters) in [
            ("SERVERS=localhost:9093", ""),
            ("SERVERS=a:9093 advertised.listeners=PLAINTEXT://a:9092", ""),
            ("SERVERS=localhost:9093 listeners=PLAINTEXT://:1", ""),
            ("SERVERS=localhost:9093 zookeeper.connect=a:1,b:1", ""),
            ("SERVERS=localhost:9193", "localhost:9193"),
            ("SERVERS=a:9093", "a:9093"),
            ("SERVERS=b:9093,CONTROLLER://a:9093,b:9093", "a:9093,b:9093"),
            (
                "SERVERS=localhost:9093 process.roles=broker",
                "localhost:9093",
            ),
            (
                "SERVERS=localhost:9093 controller.quorum.auto.join.enable=true",
                "localhost:9093",
            ),
            (
                "SERVERS=c:1 controller.quorum.voters=0@a:1,1@b:1",
                "0@a:1,1@b:1",
            ),
            ("zookeeper.connect=localhost:2181 broker.id=0", ""),
        ] {
            let found = broker(&file(&format!("{BOTH} {lines}"))).voters;
            assert_eq!(found.to_string(), voters, "{lines}");
        }
    }

    #[test]
    fn a_clusters_file_never_gives_a_node_alone() {
        for (lines, cause) in [
            (
                "process.roles=controller SERVERS=a:1,b:1",
                "is a broker too",
            ),
            ("process.roles=broker", "process.roles is broker alone"),
            (
                "process.roles=broker,controller SERVERS=a:1,b:1",
                "CONTROLLER://",
            ),
            ("zookeeper.connect=a:1,b:1/kafka", "names several servers"),
            ("zookeeper.connect=a:1 broker.id=2", "this is broker 2"),
            ("zookeeper.connect=a:1 broker.id=-1", "broker.id is -1"),
            ("zookeeper.connect=a:1 min.insync.replicas=2", "is above 1"),
            ("SERVERS=a:1,b:1 broker.id=-1", "generates none"),
            ("SERVERS=a:1,b:1 broker.id=1 node.id=2", "differ"),
            ("SERVERS=0@a:1", "Expected HOST:PORT"),
        ] {
            assert_refused(&file(lines), cause);
        }
    }
}
