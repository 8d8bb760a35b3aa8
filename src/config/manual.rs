//! The tables of `docs/settings.md`.

use super::Setting;
use super::broker::BROKER_SETTINGS;
use super::group::table::{Bound, ROWS, Row};
use super::topic::{self, FALLBACKS, TOPIC_SETTINGS};
use crate::manual::{code, generate, table};

/// A broker setting is in the first part that has the start of its name.
#[rustfmt::skip]
const PARTS: &[(&str, &str)] = &[
    ("node", "node. broker.id broker.rack log.dir"),
    ("security", "ssl. sasl. java. authorizer. super. allow. connections.max.reauth. connection. skidway.authentication. skidway.users."),
    ("network", "socket. fetch. connections. max. queued. quota. controller.quota. listener advertised. controller.listener."),
    ("cluster", "controller. broker. inter. security. follower. auto.leader. leader. replica. skidway.quorum. skidway.cluster."),
    ("logs", "num. default. auto. delete. log. producer."),
    ("groups", "share. offset group. errors."),
    ("transactions", "transaction"),
    ("own", "skidway."),
];

fn part_of(setting: &Setting) -> &'static str {
    let name = setting.name;
    if FALLBACKS
        .iter()
        .any(|fallback| fallback.setting.name == name)
    {
        return "fallbacks";
    }
    let fits = |part: &&(&str, &str)| part.1.split(' ').any(|start| name.starts_with(start));
    let part = PARTS.iter().find(fits);
    part.unwrap_or_else(|| panic!("no part takes {name}")).0
}

fn row(setting: &Setting) -> [String; 3] {
    let default = match setting.default {
        None | Some("") => "unset".into(),
        Some("9223372036854775807" | "2147483647") => "no limit".into(),
        Some(default) => code(default),
    };
    let synonym = setting.synonym.map(|name| format!(" (`{name}`)"));
    let mut meaning = setting.documentation.to_owned();
    for topic in [
        "__consumer_offsets",
        "__transaction_state",
        "__share_group_state",
    ] {
        meaning = meaning.replace(topic, &code(topic));
    }
    [
        code(setting.name) + &synonym.unwrap_or_default(),
        default,
        meaning,
    ]
}

/// A group setting, with the broker settings that bound it.
fn group_row(of: &Row) -> [String; 3] {
    let [name, default, mut meaning] = row(&of.setting);
    for (word, bound) in [("least", of.least), ("most", of.most)] {
        if let Some((name, default)) = bound {
            meaning += &format!(" At {word} {} ({}).", code(name), code(default));
        }
    }
    [name, default, meaning]
}

fn is_in_the_groups_table(name: &str) -> bool {
    let is = |bound: Bound| bound.is_some_and(|it| it.0 == name);
    (ROWS.iter()).any(|row| row.setting.synonym == Some(name) || is(row.least) || is(row.most))
}

#[test]
fn the_manual_has_every_setting() {
    let of_brokers = BROKER_SETTINGS.values().filter(|setting| {
        !topic::is_dynamic(setting.name) && !is_in_the_groups_table(setting.name)
    });
    let mut all = Vec::from_iter(of_brokers.map(|setting| (part_of(setting), setting)));
    all.extend(TOPIC_SETTINGS.iter().map(|setting| ("topics", setting)));
    let (effective, inert): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.1.has_effect);
    let names = PARTS
        .iter()
        .map(|part| part.0)
        .chain(["topics", "fallbacks"]);
    let tables = names.map(|name| {
        let rows = effective
            .iter()
            .filter(|it| it.0 == name)
            .map(|it| row(it.1));
        (name, table(["Setting", "Default", "Meaning"], rows))
    });
    let inert = inert.iter().map(|it| format!("- {}\n", code(it.1.name)));
    let of_groups = table(
        ["Setting", "Default", "Meaning"],
        ROWS.iter().map(group_row),
    );
    let others = [("inert", inert.collect()), ("of-groups", of_groups)];
    generate("settings.md", tables.chain(others));
}
