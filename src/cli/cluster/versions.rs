//! `skidway cluster api-versions`: Kafka's `kafka-broker-api-versions`.

use anyhow::Result;

use crate::cli::output::Output;
use crate::protocol::ApiKey;
use crate::protocol::messages::ApiVersion;
use crate::tools::client::Cluster;

/// As in Kafka, a broker that cannot be reached fails nothing. Health checks count on that, since
/// the address that a container advertises often means nothing inside it.
pub fn show(cluster: &mut Cluster, output: &mut Output) -> Result<()> {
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

fn describe(api: &ApiVersion) -> String {
    let name = ApiKey::from_code(api.api_key).map_or("UNKNOWN".into(), |key| format!("{key:?}"));
    let (code, least, most) = (api.api_key, api.min_version, api.max_version);
    format!("{name}({code}): {least} to {most}")
}
