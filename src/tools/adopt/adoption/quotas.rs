//! Kafka's quotas, as Skidway's records.

use std::collections::BTreeMap;

use super::super::Report;
use super::super::kraft::Metadata;
use crate::metadata::Record;
use crate::quota::{Entity, Rates};

pub fn translate(metadata: &Metadata, report: &mut Report) -> Vec<Record> {
    let mut quotas = BTreeMap::<Entity, Rates>::new();
    for (name, record) in &metadata.quotas {
        let value = f64::from_bits(record.value_bits as u64);
        let checked = Entity::new(&record.entity)
            .and_then(|entity| Ok((entity.check(&record.key, value)?, entity)));
        match checked {
            Ok(((kind, rate), entity)) => quotas.entry(entity).or_default().extend([(kind, rate)]),
            Err(reason) => report.note(format!("the quota {name} is not carried: {reason}")),
        }
    }
    let record = |(entity, rates)| Record::QuotasReplaced { entity, rates };
    quotas.into_iter().map(record).collect()
}
