//! The settings of Kafka's groups. The groups themselves are in `__consumer_offsets`.

use crate::config::{self, GroupConfig, Settings, excerpt};
use crate::metadata::Record;
use crate::tools::adopt::Report;
use crate::tools::adopt::kraft::Metadata;
use crate::tools::adopt::kraft::records::GROUP_RESOURCE;

pub fn translate(metadata: &Metadata, report: &mut Report) -> Vec<Record> {
    let (mut records, mut dropped, mut bounded) = (Vec::new(), Vec::new(), Vec::new());
    let of_groups = (metadata.settings.iter()).filter(|((kind, _), _)| *kind == GROUP_RESOURCE);
    for ((_, group), given) in of_groups {
        let mut settings = Settings::new();
        for (name, value) in given {
            let named = format!("{} of {}", excerpt(name), excerpt(group));
            match config::group_setting(name).and_then(|row| row.check(value)) {
                Ok(value) if GroupConfig::check_value(name, &value).is_ok() => {
                    let allowed = GroupConfig::check_allowed(name, &value, &Settings::new());
                    bounded.extend(allowed.is_err().then_some(named));
                    settings.insert(name.clone(), value);
                }
                _ => dropped.push(named),
            }
        }
        if !settings.is_empty() {
            let group = group.clone();
            records.push(Record::GroupSettingsReplaced { group, settings });
        }
    }
    report.note_names("not carried, of the settings of groups", dropped);
    report.note_names(
        "outside the default bounds of group settings, so give `skidway serve` those that Kafka had",
        bounded,
    );
    records
}
