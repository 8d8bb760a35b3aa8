//! Deciding on changes to quotas.

use std::collections::BTreeSet;

use super::{Change, Feature, Record, Refusal};
use crate::protocol::ErrorCode;
use crate::protocol::messages::QuotaAlteration;
use crate::quota::{Entity, Kind};

/// From this level of [`Feature::Skidway`] on, the metadata may hold [`Record::QuotasReplaced`].
const RECORDS_QUOTAS: i16 = 2;

impl Change {
    /// Makes all of an entity's changes or none.
    pub fn alter_quotas(&mut self, given: &QuotaAlteration) -> Result<(), Refusal> {
        let invalid = |reason: String| Refusal::new(ErrorCode::INVALID_REQUEST, reason);
        let entity = Entity::new(&given.entity).map_err(invalid)?;
        let earlier = self.image.quotas.rates(&entity);
        let (mut rates, mut named) = (earlier.clone(), BTreeSet::new());
        for operation in &given.ops {
            if !named.insert(&operation.key) {
                return Err(invalid(
                    "A quota cannot be altered twice in one request.".into(),
                ));
            } else if !operation.remove {
                let value = f64::from_bits(operation.float_bits as u64);
                rates.extend([entity.check(&operation.key, value).map_err(invalid)?]);
            } else if let Some(kind) = Kind::named(&operation.key) {
                rates.remove(&kind);
            }
        }
        if rates == earlier {
            return Ok(());
        }
        if self.image.level(Feature::Skidway) < RECORDS_QUOTAS {
            let reason = format!("Quotas need the feature skidway.version at {RECORDS_QUOTAS}.");
            return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason));
        }
        self.push(Record::QuotasReplaced { entity, rates });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::BrokerConfig;
    use crate::metadata::Image;
    use crate::protocol::messages::{QuotaEntity, QuotaOperation};

    /// 0 removes.
    fn alter(image: &Image, values: &[(&str, f64)]) -> (Vec<Record>, Result<(), ErrorCode>) {
        let operation = |&(key, value): &(&str, f64)| QuotaOperation {
            key: key.into(),
            float_bits: value.to_bits() as i64,
            remove: value == 0.0,
        };
        let alteration = QuotaAlteration {
            entity: vec![QuotaEntity {
                entity_type: "user".into(),
                entity_name: None,
            }],
            ops: values.iter().map(operation).collect(),
        };
        Change::on(image, |it| {
            it.alter_quotas(&alteration).map_err(|it| it.code)
        })
    }

    #[test]
    fn a_quota_is_stored_exactly_and_survives_a_snapshot() {
        let mut image = Image::new("c", &BrokerConfig::default());
        let (records, _) = alter(&image, &[("request_percentage", 0.1 + 0.2)]);
        let stored = r#"{"quotas_replaced":{"entity":{"user":null},"rates":{"request_percentage":"0.30000000000000004"}}}"#;
        assert_eq!(serde_json::to_string(&records[0]).unwrap(), stored);
        image.apply(&serde_json::from_str(stored).unwrap());
        let mut image = image.restored(&image.snapshot());
        assert!(image.snapshot().contains(&records[0]));

        let partly_wrong = [("request_percentage", 0.0), ("producer_byte_rate", -1.0)];
        let refused = (Vec::new(), Err(ErrorCode::INVALID_REQUEST));
        assert_eq!(alter(&image, &partly_wrong), refused);
        image.apply(&alter(&image, &partly_wrong[..1]).0[0]);
        assert!(!image.quotas.limits_clients());
    }

    #[test]
    fn quotas_wait_for_their_level() {
        let config = BrokerConfig {
            version_max: Some(1),
            ..BrokerConfig::default()
        };
        let outcome = alter(&Image::new("c", &config), &[("producer_byte_rate", 1.0)]);
        assert_eq!(outcome, (Vec::new(), Err(ErrorCode::UNSUPPORTED_VERSION)));
    }
}
