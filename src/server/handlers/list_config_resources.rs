//! ListConfigResources (key 74).

use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ListConfigResourcesRequest, ListConfigResourcesResponse, ListedConfigResource,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const LOGGER: i8 = super::loggers::RESOURCE_TYPE;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
/// In the order of Kafka's answer.
const ALL: [i8; 5] = [GROUP, CLIENT_METRICS, LOGGER, BROKER, TOPIC];

pub async fn handle(
    context: &Context,
    request: ListConfigResourcesRequest,
) -> Result<ListConfigResourcesResponse, ErrorCode> {
    (context.access()).permit(Operation::DescribeConfigs, Target::Cluster)?;
    let wanted = match (context.version, &request.resource_types[..]) {
        (0, _) => &[CLIENT_METRICS][..],
        (_, []) => &ALL,
        (_, given) => given,
    };
    if !wanted.iter().all(|it| ALL.contains(it)) {
        return Err(ErrorCode::UNSUPPORTED_VERSION);
    }
    let (image, mut config_resources) = (context.image(), Vec::new());
    for resource_type in ALL.into_iter().filter(|it| wanted.contains(it)) {
        let nodes = image.endpoints(context.listener_name());
        let mut names: Vec<String> = match resource_type {
            GROUP => image.groups.iter().map(|it| it.0.clone()).collect(),
            LOGGER | BROKER => nodes.map(|(node, _)| node.id.to_string()).collect(),
            TOPIC => image.topics().map(|it| it.name.to_string()).collect(),
            // Clients' telemetry is not collected, so it has no subscriptions.
            _ => Vec::new(),
        };
        names.sort_unstable();
        config_resources.extend(names.into_iter().map(|resource_name| ListedConfigResource {
            resource_name,
            resource_type,
        }));
    }
    Ok(ListConfigResourcesResponse {
        config_resources,
        ..Default::default()
    })
}
