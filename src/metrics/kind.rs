//! The kinds that requests are counted by: Kafka's, with followers' fetches apart from consumers'.

use crate::protocol::ApiKey;

/// An index into a core's recordings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub(super) u16);

impl Kind {
    const FOLLOWER_FETCH: Self = Self(0);
    /// Its key is too large for an index. This is the place of LeaderAndIsr, which Kafka has retired.
    const SKIDWAY_ADMIN: Self = Self(5);
    const FETCH: Self = Self::of(ApiKey::Fetch, false);
    const OFFSET_COMMIT: Self = Self::of(ApiKey::OffsetCommit, false);
    pub const PRODUCE: Self = Self::of(ApiKey::Produce, false);

    /// The names of those that [`Self::is_urgent`].
    pub const URGENT: [&str; 3] = ["Produce", "Fetch", "OffsetCommit"];

    #[inline]
    pub const fn of(key: ApiKey, is_from_follower: bool) -> Self {
        match key {
            ApiKey::Fetch if is_from_follower => Self::FOLLOWER_FETCH,
            ApiKey::SkidwayAdmin => Self::SKIDWAY_ADMIN,
            _ => Self(key as u16 + 1),
        }
    }

    /// Whether applications wait for it all the time. Others, such as CreateTopics, may take long.
    #[inline]
    pub(super) fn is_urgent(self) -> bool {
        matches!(self, Self::PRODUCE | Self::FETCH | Self::OFFSET_COMMIT)
    }

    pub(super) fn name(self) -> String {
        match ApiKey::from_code(self.0 as i16 - 1) {
            Some(key) => format!("{key:?}"),
            None if self == Self::SKIDWAY_ADMIN => "SkidwayAdmin".into(),
            None => "FollowerFetch".into(),
        }
    }
}
