//! DescribeCluster (key 60).

use std::ops::RangeInclusive;

use super::admin;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::server::Context;
use crate::server::access::Target;

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(context: &Context, request: DescribeClusterRequest) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        return DescribeClusterResponse {
            error_code: match request.endpoint_type {
                CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
                _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
            },
            error_message: Some(
                "This is a broker's endpoint, and Skidway has no other kind.".into(),
            ),
            ..Default::default()
        };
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
    DescribeClusterResponse {
        cluster_id: image.cluster_id.to_string(),
        controller_id: admin::controller_id(context, &image),
        brokers: brokers.collect(),
        cluster_authorized_operations: context.access().operations_if(
            request.include_cluster_authorized_operations,
            Target::Cluster,
        ),
        ..Default::default()
    }
}
