//! IncrementalAlterConfigs (key 44). Its answer is that of AlterConfigs.

use crate::protocol::message;

message! {
    pub struct IncrementalAlterConfigsRequest {
        resources: Vec<IncrementalAlterConfigsResource>,
        validate_only: bool,
    }

    pub struct IncrementalAlterConfigsResource {
        resource_type: i8,
        resource_name: String,
        configs: Vec<IncrementalAlterableConfig>,
    }

    pub struct IncrementalAlterableConfig {
        name: String,
        config_operation: i8,
        value: Option<String>,
    }
}
