//! The settings of single groups. They outlast their group, and may come before it.

use super::settings::invalid;
use super::topics::{bad_config, check_topic_name};
use super::{Change, Edit, Image, Record, Refusal};
use crate::config::{Description, GroupConfig, Settings};
use crate::protocol::ErrorCode;

/// Every node keeps them all in memory. This is room for some 30,000 groups.
const BYTES_MAX: usize = 32 << 20;

impl Image {
    #[inline]
    pub fn group_config(&self, group: &str) -> &GroupConfig {
        self.groups.get(group)
    }

    pub fn describe_group(&self, group: &str) -> Vec<Description> {
        let none = Settings::new();
        (self.topic_layers()).describe_group(self.groups.own(group).unwrap_or(&none))
    }

    pub(super) fn group_settings_snapshot(&self) -> impl Iterator<Item = Record> {
        (self.groups.iter()).map(|(group, settings)| Record::GroupSettingsReplaced {
            group: group.clone(),
            settings: settings.clone(),
        })
    }
}

impl Change {
    /// `settings` are what `edits` have made, and their rows have checked them.
    pub(super) fn replace_group_settings(
        &mut self,
        group: &str,
        settings: Settings,
        edits: &[Edit],
    ) -> Result<(), Refusal> {
        let (groups, broker) = (&self.image.groups, &self.image.broker_settings);
        for (name, value) in edits
            .iter()
            .filter_map(|it| settings.get_key_value(it.name))
        {
            GroupConfig::check_value(name, value).map_err(bad_config)?;
            GroupConfig::check_allowed(name, value, broker).map_err(bad_config)?;
        }
        GroupConfig::check_together(&settings, broker).map_err(bad_config)?;
        if let Some(topic) = GroupConfig::resolve(&settings, broker)
            .delivery
            .dead_letter_topic
        {
            check_topic_name(&topic)
                .map_err(|it| Refusal::new(ErrorCode::INVALID_CONFIG, it.message))?;
        }
        if settings == groups.own(group).cloned().unwrap_or_default() {
            return Ok(());
        } else if !self.image.stores_all_kinds_of_group() {
            return Err(invalid(
                "Group settings need the feature skidway.version at level 2.",
            ));
        } else if groups.bytes_with(group, &settings) > BYTES_MAX.max(groups.bytes()) {
            let reason = "The settings of all groups would take more than 32 MiB. This limit is \
                          fixed; delete those of groups that are gone.";
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, reason));
        }
        let group = group.into();
        self.push(Record::GroupSettingsReplaced { group, settings });
        Ok(())
    }
}
