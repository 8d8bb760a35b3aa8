//! DescribeCluster (key 60).

use super::admin;
use crate::protocol::messages::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::Target;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(
    context: &Context,
    request: DescribeClusterRequest,
) -> Result<DescribeClusterResponse, Refusal> {
    if request.endpoint_type != BROKERS {
        let code = match request.endpoint_type {
            CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
            _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
        };
        let reason = "This is a broker's endpoint, and Skidway has no other kind.";
        return Err(Refusal::new(code, reason));
    }
    let image = context.image();
    let brokers = image.brokers().iter().filter_map(|broker| {
        let address = broker.endpoints.get(context.listener_name())?;
        (request.include_fenced_brokers || !broker.is_fenced).then(|| DescribeClusterBroker {
            broker_id: broker.id,
            host: address.host.clone(),
            port: address.port.into(),
            rack: broker.rack.clone(),
            is_fenced: broker.is_fenced,
        })
    });
    Ok(DescribeClusterResponse {
        cluster_id: image.cluster_id.to_string(),
        controller_id: admin::controller_id(context, &image),
        brokers: brokers.collect(),
        cluster_authorized_operations: context.access().operations_if(
            request.include_cluster_authorized_operations,
            Target::Cluster,
        ),
        ..Default::default()
    })
}
