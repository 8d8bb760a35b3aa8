//! AlterConfigs (key 33). A setting that the request leaves out goes back to its default.

use super::incremental_alter_configs::{SET, alter};
use crate::metadata::Change;
use crate::protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsResource,
    IncrementalAlterableConfig,
};
use crate::server::Context;

pub async fn handle(context: &Context, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let resources = request.resources.into_iter().map(|resource| {
        let configs = (resource.configs.into_iter()).map(|given| IncrementalAlterableConfig {
            name: given.name,
            config_operation: SET,
            value: given.value,
        });
        IncrementalAlterConfigsResource {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            configs: configs.collect(),
        }
    });
    let (resources, validate_only) = (resources.collect(), request.validate_only);
    alter(context, resources, validate_only, Change::replace_settings).await
}
