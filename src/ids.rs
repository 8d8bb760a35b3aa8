//! Numbers that must never be mixed. Each is printed, sent and stored as its bare number.

use std::fmt;
use std::num::ParseIntError;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($int:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(transparent)]
        #[serde(transparent)]
        pub struct $name(pub $int);

        #[allow(dead_code, reason = "not every kind needs every item")]
        impl $name {
            pub const NONE: Self = Self(-1);
            pub const ZERO: Self = Self(0);
            pub const MIN: Self = Self(<$int>::MIN);
            pub const MAX: Self = Self(<$int>::MAX);

            /// Kafka writes -1 for none, and reads any negative number so.
            pub const fn is_none(self) -> bool { self.0 < 0 }
            pub const fn is_some(self) -> bool { self.0 >= 0 }
            pub const fn next(self) -> Self { Self(self.0 + 1) }
            /// Saturates, since either may come from a client or from a damaged file.
            pub const fn since(self, earlier: Self) -> $int { self.0.saturating_sub(earlier.0) }
            pub const fn saturating_add(self, n: $int) -> Self { Self(self.0.saturating_add(n)) }
            pub const fn saturating_sub(self, n: $int) -> Self { Self(self.0.saturating_sub(n)) }
            pub const fn to_be_bytes(self) -> [u8; size_of::<$int>()] { self.0.to_be_bytes() }
            pub const fn from_be_bytes(bytes: [u8; size_of::<$int>()]) -> Self {
                Self(<$int>::from_be_bytes(bytes))
            }
        }

        impl Add<$int> for $name {
            type Output = Self;
            fn add(self, n: $int) -> Self { Self(self.0 + n) }
        }

        impl Sub<$int> for $name {
            type Output = Self;
            fn sub(self, n: $int) -> Self { Self(self.0 - n) }
        }

        impl AddAssign<$int> for $name {
            fn add_assign(&mut self, n: $int) { self.0 += n }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result { fmt::Debug::fmt(&self.0, out) }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result { fmt::Display::fmt(&self.0, out) }
        }

        impl FromStr for $name {
            type Err = ParseIntError;
            fn from_str(text: &str) -> Result<Self, Self::Err> { text.parse().map(Self) }
        }

        /// Keeps assertions short.
        #[cfg(test)]
        impl PartialEq<$int> for $name {
            fn eq(&self, n: &$int) -> bool { self.0 == *n }
        }
    )*};
}

ids! {
    /// A record's number within its partition.
    Offset(i64);
    /// Milliseconds since the Unix epoch.
    Timestamp(i64);
    /// Numbers a partition's leaderships. A coordinator's epoch is that of its partition.
    LeaderEpoch(i32);
    /// A node's `node.id`.
    NodeId(i32);
    /// Names an idempotent or transactional producer.
    ProducerId(i64);
    /// Rises to fence the earlier holders of a producer id.
    ProducerEpoch(i16);
}

impl Offset {
    /// This one and those after it. A range of offsets is no iterator, as `Step` is unstable.
    pub fn onwards(self) -> impl Iterator<Item = Self> {
        (self.0..).map(Self)
    }
}
