//! A client that sets a quota for itself, exceeds it, and ignores what it is told to wait.

use std::time::Duration;

use super::Shift;
use crate::host;
use crate::ids::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterClientQuotasRequest, ProduceRequest, QuotaAlteration, QuotaEntity, QuotaOperation,
    TopicProduceData,
};
use crate::simulation::{any, one_in, rest};

const BYTES_PER_SECOND: f64 = 100.0;
/// Ten seconds' worth are free.
const BYTES: usize = 1050;
const LEAST_WAIT: Duration = Duration::from_millis(500);

pub async fn run(shift: &mut Shift) {
    let mut number = 0;
    while shift.goes_on() {
        rest(200..=1500).await;
        // A request that is astray can then touch no later round.
        number += 1;
        shift.client.id = format!("limited-{number}");
        if round(shift).await.is_some() {
            shift.note_round();
        }
    }
}

/// All of it is on one connection, so its node knows the quota.
async fn round(shift: &mut Shift) -> Option<()> {
    let node = any(&shift.client.node_ids());
    alter(shift, node, false).await?;
    let request = |bytes| ProduceRequest {
        acks: 1,
        topic_data: vec![TopicProduceData {
            name: "x".repeat(bytes),
            ..Default::default()
        }],
        ..Default::default()
    };
    let began = host::now();
    let requests = [request(BYTES), request(0)];
    shift.client.pipeline(node, 9, &requests).await.get(1)?;
    let held = host::since(began);
    assert!(
        held >= LEAST_WAIT,
        "node {node} held a client for only {held:?}"
    );
    if !one_in(4) {
        alter(shift, node, true).await?;
        let answer = shift.client.call(node, 9, request(BYTES)).await?;
        assert_eq!(
            answer.throttle_time_ms, 0,
            "node {node} keeps a removed quota"
        );
    }
    Some(())
}

async fn alter(shift: &mut Shift, node: NodeId, remove: bool) -> Option<()> {
    let request = AlterClientQuotasRequest {
        entries: vec![QuotaAlteration {
            entity: vec![QuotaEntity {
                entity_type: "client-id".into(),
                entity_name: Some(shift.client.id.clone()),
            }],
            ops: vec![QuotaOperation {
                key: "producer_byte_rate".into(),
                float_bits: BYTES_PER_SECOND.to_bits() as i64,
                remove,
            }],
        }],
        validate_only: false,
    };
    let code = shift.client.call(node, 1, request).await?.entries[0].error_code;
    (code == ErrorCode::NONE).then_some(())
}
