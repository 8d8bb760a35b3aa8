//! Requests about quotas.

use super::admin::only;
use super::{Cluster, Result, check_reason};
use crate::protocol::messages::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest, QuotaAlteration, QuotaEntry, QuotaFilter,
};

impl Cluster {
    /// Those whose entities have at least these parts.
    pub fn describe_quotas(&mut self, components: Vec<QuotaFilter>) -> Result<Vec<QuotaEntry>> {
        let request = DescribeClientQuotasRequest {
            components,
            strict: false,
        };
        self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_reason!(response needs DescribeConfigs, "cannot list the quotas")?;
            Ok(response.entries.unwrap_or_default())
        })
    }

    pub fn alter_quotas(&mut self, alteration: QuotaAlteration) -> Result<()> {
        let request = AlterClientQuotasRequest {
            entries: vec![alteration],
            validate_only: false,
        };
        self.retry(|cluster| {
            let result = only(cluster.call_any(&request)?.entries)?;
            check_reason!(result needs AlterConfigs, "cannot change the quotas")
        })
    }
}
