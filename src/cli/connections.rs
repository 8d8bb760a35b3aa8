//! `skidway connections`: who is connected to each node, and closing their connections.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;
use serde::Serialize;

use super::connection::ConnectionArguments;
use super::output::{Output, cell, count, joined, notice};
use super::rates::{Interval, format_bytes, per_second};
use super::time::{format_duration, parse_duration};
use crate::ids::NodeId;
use crate::server::OpenConnection;
use crate::server::skidway_admin::connections::{CloseConnections, ListConnections};
use crate::tools::client::{self, Cluster, Connection};

const CLOSED_AT_ONCE: usize = 1000;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("filter").multiple(true)))]
pub struct Arguments {
    /// Show the connections (the default)
    #[arg(long, conflicts_with = "close")]
    list: bool,
    /// Close the connections that the flags below choose. Clients may connect again
    #[arg(long, requires = "filter", conflicts_with = "interval")]
    close: bool,
    /// Only show what --close would close
    #[arg(long, requires = "close")]
    dry_run: bool,
    /// Only those to this node
    #[arg(long, group = "filter", value_name = "N")]
    node_id: Option<NodeId>,
    /// Only those of this user
    #[arg(long, group = "filter", value_name = "NAME")]
    user: Option<String>,
    /// Only those with this client.id
    #[arg(long, group = "filter", value_name = "ID")]
    client_id: Option<String>,
    /// Only those from this address
    #[arg(long, group = "filter", value_name = "IP[:PORT]", value_parser = parse_origin)]
    address: Option<(IpAddr, Option<u16>)>,
    /// Only those on which nothing has happened for this long
    #[arg(long, group = "filter", value_name = "DURATION", value_parser = parse_duration)]
    idle: Option<Duration>,
    /// Also those by which other nodes replicate
    #[arg(long)]
    include_nodes: bool,
    /// The order. Figures go from the largest down
    #[arg(long, value_name = "COLUMN", default_value = "node")]
    sort: Order,
    #[command(flatten)]
    interval: Interval,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Node,
    User,
    ClientId,
    Age,
    Idle,
    Requests,
    In,
    Out,
}

#[derive(Serialize)]
struct Row {
    node_id: NodeId,
    #[serde(flatten)]
    open: OpenConnection,
    requests_per_second: Option<f64>,
    bytes_in_per_second: Option<f64>,
    bytes_out_per_second: Option<f64>,
}

fn parse_origin(text: &str) -> Result<(IpAddr, Option<u16>), &'static str> {
    match (text.parse::<SocketAddr>(), text.parse::<IpAddr>()) {
        (Ok(address), _) => Ok((address.ip().to_canonical(), Some(address.port()))),
        (_, Ok(ip)) => Ok((ip.to_canonical(), None)),
        _ => Err("expected an IP address, with or without a port, as the list shows it"),
    }
}

impl Arguments {
    fn chooses(&self, open: &OpenConnection) -> bool {
        let is_from = |(ip, port): (IpAddr, Option<u16>)| {
            ip == open.address.ip() && port.is_none_or(|port| port == open.address.port())
        };
        let is_user = |user: &str| [user, user.trim_start_matches("User:")].contains(&&*open.user);
        (self.include_nodes || !open.is_node)
            && self.user.as_deref().is_none_or(is_user)
            && (self.client_id.as_ref()).is_none_or(|id| *id == open.client_id)
            && self.address.is_none_or(is_from)
            && (self.idle).is_none_or(|idle| Duration::from_millis(open.idle_ms) >= idle)
    }
}

/// A node that fails is named in the error, after the others are shown.
pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let mut cluster = arguments.connection.connect()?;
    let mut ids = cluster.brokers()?;
    if let Some(id) = arguments.node_id {
        let live = joined(&ids, ", ");
        ensure!(
            ids.contains(&id),
            "node {id} is not live; these are: {live}"
        );
        ids = vec![id];
    }
    let mut failures = Vec::new();
    let mut nodes = connect(cluster, &ids, &mut failures);
    let mut rows = look(&mut nodes, &mut failures);
    if !arguments.close && !nodes.is_empty() && arguments.interval.pass() {
        let earlier = std::mem::replace(&mut rows, look(&mut nodes, &mut failures));
        add_rates(&mut rows, &earlier);
    }
    if nodes.is_empty() && !failures.is_empty() {
        return Err(failures.swap_remove(0).into());
    }
    rows.retain(|row| arguments.chooses(&row.open));
    if arguments.close && !arguments.dry_run {
        rows = close(&mut nodes, rows, &mut failures);
    }
    sort(&mut rows, arguments.sort);
    if arguments.json {
        output.json(&rows)?;
    } else if !arguments.close {
        print(&rows, output)?;
    } else if !rows.is_empty() {
        print(&rows, output)?;
        let verb = ["Closed", "Would close"][usize::from(arguments.dry_run)];
        output.line(format_args!("{verb} {}.", count(rows.len(), "connection")))?;
    }
    if let Some(last) = failures.pop() {
        failures.iter().for_each(notice);
        return Err(last.into());
    }
    if arguments.close && rows.is_empty() {
        bail!("no connection matches; `skidway connections` lists those that are open");
    }
    Ok(())
}

type Nodes = BTreeMap<NodeId, Connection>;

/// It leaves one connection to each node, which that node leaves out of its list.
fn connect(mut cluster: Cluster, ids: &[NodeId], failures: &mut Vec<client::Error>) -> Nodes {
    cluster.disconnect();
    let open = |&id: &NodeId| {
        let opened = cluster.open(id).map_err(|error| failures.push(error));
        Some((id, opened.ok()?))
    };
    ids.iter().filter_map(open).collect()
}

fn look(nodes: &mut Nodes, failures: &mut Vec<client::Error>) -> Vec<Row> {
    let mut rows = Vec::new();
    nodes.retain(|&node_id, connection| {
        let mut next = Some(0);
        while let Some(after) = next {
            let page = connection.ask(&ListConnections { after });
            let Ok(page) = page.map_err(|error| failures.push(error)) else {
                return false;
            };
            next = page.next.filter(|&next| next > after);
            rows.extend(page.connections.into_iter().map(|open| Row {
                node_id,
                open,
                requests_per_second: None,
                bytes_in_per_second: None,
                bytes_out_per_second: None,
            }));
        }
        true
    });
    rows
}

/// A connection that is newer than the first look is measured since it opened.
fn add_rates(rows: &mut [Row], earlier: &[Row]) {
    let key = |row: &Row| (row.node_id, row.open.id);
    let earlier = BTreeMap::from_iter(earlier.iter().map(|row| (key(row), &row.open)));
    for row in rows {
        let before = earlier.get(&key(row)).copied();
        let growth = |figure: fn(&OpenConnection) -> u64| {
            figure(&row.open).saturating_sub(before.map_or(0, figure))
        };
        let elapsed = Duration::from_millis(growth(|it| it.age_ms));
        row.requests_per_second = Some(per_second(growth(|it| it.requests), elapsed));
        row.bytes_in_per_second = Some(per_second(growth(|it| it.bytes_in), elapsed));
        row.bytes_out_per_second = Some(per_second(growth(|it| it.bytes_out), elapsed));
    }
}

/// Returns those that it has closed.
fn close(nodes: &mut Nodes, mut rows: Vec<Row>, failures: &mut Vec<client::Error>) -> Vec<Row> {
    let mut closed = Vec::new();
    for (&node_id, connection) in nodes {
        let own = rows.iter().filter(|row| row.node_id == node_id);
        let own = Vec::from_iter(own.map(|row| (row.open.id, row.open.address)));
        let outcome = own.chunks(CLOSED_AT_ONCE).try_for_each(|some| {
            let ids = connection.ask(&CloseConnections(some.into()))?;
            closed.extend(ids.into_iter().map(|id| (node_id, id)));
            client::Result::Ok(())
        });
        failures.extend(outcome.err());
    }
    closed.sort();
    rows.retain(|row| closed.binary_search(&(row.node_id, row.open.id)).is_ok());
    rows
}

fn sort(rows: &mut [Row], order: Order) {
    let figure = |row: &Row| match order {
        Order::Age => row.open.age_ms as f64,
        Order::Idle => row.open.idle_ms as f64,
        Order::Requests => (row.requests_per_second).unwrap_or(row.open.requests as f64),
        Order::In => (row.bytes_in_per_second).unwrap_or(row.open.bytes_in as f64),
        Order::Out => (row.bytes_out_per_second).unwrap_or(row.open.bytes_out as f64),
        Order::Node | Order::User | Order::ClientId => 0.0,
    };
    rows.sort_by(|one, other| match order {
        Order::User => one.open.user.cmp(&other.open.user),
        Order::ClientId => one.open.client_id.cmp(&other.open.client_id),
        _ => figure(other).total_cmp(&figure(one)),
    });
}

fn print(rows: &[Row], output: &mut Output) -> Result<()> {
    let columns = [
        "NODE",
        "ADDRESS",
        "LISTENER",
        "USER",
        "CLIENT-ID",
        "AGE",
        "IDLE",
        "REQUESTS/S",
        "IN/S",
        "OUT/S",
    ];
    let bytes = |rate: Option<f64>| cell(rate.map(|rate| format_bytes(rate as u64)));
    let rows = rows.iter().map(|row| {
        vec![
            row.node_id.to_string(),
            row.open.address.to_string(),
            row.open.listener.clone(),
            cell(Some(&row.open.user)),
            cell(Some(&row.open.client_id)),
            format_duration(row.open.age_ms as i64),
            format_duration(row.open.idle_ms as i64),
            cell(row.requests_per_second),
            bytes(row.bytes_in_per_second),
            bytes(row.bytes_out_per_second),
        ]
    });
    Ok(output.table(&columns.map(|title| (title, 0)), &Vec::from_iter(rows))?)
}
