//! How many groups and members there are, for metrics.

use std::collections::BTreeMap;

use super::Coordinator;

/// By type and state, the number of groups and that of their members.
pub type Census = BTreeMap<(String, String), (usize, usize)>;

impl Coordinator {
    pub fn count_into(&self, census: &mut Census) {
        for group in self.groups.values() {
            let (listed, members) = match &group.modern {
                Some(modern) => (modern.listing(""), modern.member_count()),
                None => (group.live.listing(""), group.live.member_count()),
            };
            let counts = census.entry((listed.group_type, listed.group_state));
            let counts = counts.or_default();
            *counts = (counts.0 + 1, counts.1 + members);
        }
    }
}
