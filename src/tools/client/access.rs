//! Requests about users and ACLs.

use super::admin::only;
use super::{Cluster, Result, check_reason};
use crate::protocol::messages::*;

impl Cluster {
    pub fn create_acls(&mut self, creations: Vec<AclCreation>) -> Result<()> {
        let request = CreateAclsRequest { creations };
        self.retry(|cluster| {
            let mut results = cluster.call_any(&request)?.results.into_iter();
            results.try_for_each(|result| check_reason!(result needs Alter, "cannot add the ACLs"))
        })
    }

    pub fn describe_acls(&mut self, filter: DeleteAclsFilter) -> Result<Vec<DescribeAclsResource>> {
        let request = DescribeAclsRequest {
            resource_type_filter: filter.resource_type_filter,
            resource_name_filter: filter.resource_name_filter,
            pattern_type_filter: filter.pattern_type_filter,
            principal_filter: filter.principal_filter,
            host_filter: filter.host_filter,
            operation: filter.operation,
            permission_type: filter.permission_type,
        };
        self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_reason!(response needs Describe, "cannot list the ACLs")?;
            Ok(response.resources)
        })
    }

    /// Returns how many were deleted.
    pub fn delete_acls(&mut self, filters: Vec<DeleteAclsFilter>) -> Result<usize> {
        let request = DeleteAclsRequest { filters };
        self.retry(|cluster| {
            let mut count = 0;
            for result in cluster.call_any(&request)?.filter_results {
                check_reason!(result needs Alter, "cannot remove the ACLs")?;
                count += result.matching_acls.len();
            }
            Ok(count)
        })
    }

    /// Every user, with their credentials.
    pub fn describe_users(&mut self) -> Result<Vec<(String, Vec<CredentialInfo>)>> {
        let request = DescribeUserScramCredentialsRequest { users: None };
        self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_reason!(response needs Describe, "cannot list the users")?;
            let users = response.results.into_iter();
            Ok(users.map(|it| (it.user, it.credential_infos)).collect())
        })
    }

    /// The request is about one user.
    pub fn alter_user(&mut self, request: &AlterUserScramCredentialsRequest) -> Result<()> {
        self.retry(|cluster| {
            let result = only(cluster.call_any(request)?.results)?;
            check_reason!(result needs Alter, "cannot change user '{}'", result.user)
        })
    }
}
