//! Seeded values for every type of field.

use bytes::Bytes;
use fastrand::Rng;
use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::{ErrorCode, Records};

pub trait Random {
    fn random(rng: &mut Rng) -> Self;
}

macro_rules! random {
    ($($type:ty: |$rng:ident| $value:expr;)*) => {$(
        impl Random for $type {
            fn random($rng: &mut Rng) -> Self {
                $value
            }
        }
    )*};
}

random! {
    bool: |rng| rng.bool();
    i8: |rng| rng.i8(..);
    i16: |rng| rng.i16(..);
    u16: |rng| rng.u16(..);
    i32: |rng| rng.i32(..);
    i64: |rng| rng.i64(..);
    Offset: |rng| Offset(rng.i64(..));
    Timestamp: |rng| Timestamp(rng.i64(..));
    ProducerId: |rng| ProducerId(rng.i64(..));
    LeaderEpoch: |rng| LeaderEpoch(rng.i32(..));
    NodeId: |rng| NodeId(rng.i32(..));
    ProducerEpoch: |rng| ProducerEpoch(rng.i16(..));
    Uuid: |rng| Uuid::from_u128(rng.u128(..));
    ErrorCode: |rng| ErrorCode(rng.i16(-1..200));
    String: |rng| (0..length(rng, 130)).map(|_| ['a', 'Z', '7', 'é'][rng.usize(..4)]).collect();
    Bytes: |rng| vec![rng.u8(..); length(rng, 1100)].into();
    Records: |rng| {
        let mut records = Records::default();
        Vec::random(rng).into_iter().for_each(|chunk| records.push(chunk));
        records
    };
}

impl<T: Random> Random for Vec<T> {
    fn random(rng: &mut Rng) -> Self {
        (0..rng.usize(..3)).map(|_| T::random(rng)).collect()
    }
}

impl<T: Random> Random for Option<T> {
    fn random(rng: &mut Rng) -> Self {
        Some(T::random(rng))
    }
}

/// Mostly short; sometimes `long`, which takes a second varint byte or is referenced.
fn length(rng: &mut Rng, long: usize) -> usize {
    if rng.u8(..16) == 0 {
        long
    } else {
        rng.usize(..5)
    }
}
