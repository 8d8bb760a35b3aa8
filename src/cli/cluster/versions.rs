//! `skidway cluster api-versions`: Kafka's `kafka-broker-api-versions`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::output::Output;
use crate::ids::NodeId;
use crate::protocol::ApiKey;
use crate::protocol::messages::ApiVersion;
use crate::tools::client::Cluster;

/// As in Kafka, a broker that cannot be reached fails nothing. Health checks count on that, since
/// the address that a container advertises often means nothing inside it.
pub fn show(cluster: &mut Cluster, json: bool, output: &mut Output) -> Result<()> {
    if json {
        let nodes = cluster.brokers()?.into_iter();
        return output.json(&Vec::from_iter(nodes.map(|node| as_json(cluster, node))));
    }
    for node in cluster.brokers()? {
        let address = cluster.address(node).unwrap_or_default();
        let broker = format!("{address} (id: {node})");
        match cluster.open(node) {
            Ok(connection) => {
                output.line(format_args!("{broker} -> ("))?;
                for api in connection.served() {
                    output.line(format_args!("\t{}", describe(api)))?;
                }
                output.line(")")?;
            }
            Err(error) => output.line(format_args!("{broker} -> ERROR: {error}"))?,
        }
    }
    Ok(())
}

fn as_json(cluster: &mut Cluster, node: NodeId) -> Value {
    let request = |api: &ApiVersion| {
        json!({
            "key": api.api_key,
            "name": name(api),
            "min_version": api.min_version,
            "max_version": api.max_version,
        })
    };
    let opened = cluster.open(node);
    json!({
        "id": node,
        "address": cluster.address(node),
        "requests": opened.as_ref().ok().map(|it| Vec::from_iter(it.served().iter().map(request))),
        "error": opened.as_ref().err().map(ToString::to_string),
    })
}

fn name(api: &ApiVersion) -> String {
    ApiKey::from_code(api.api_key).map_or("UNKNOWN".into(), |key| format!("{key:?}"))
}

fn describe(api: &ApiVersion) -> String {
    let name = name(api);
    let (code, least, most) = (api.api_key, api.min_version, api.max_version);
    format!("{name}({code}): {least} to {most}")
}
