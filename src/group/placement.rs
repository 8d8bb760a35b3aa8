//! Which partition of `__consumer_offsets` holds a group.

/// Kafka's formula: Java's `String.hashCode`, then Kafka's `abs`, which maps `i32::MIN` to 0.
pub fn partition_for(group_id: &str, partition_count: i32) -> i32 {
    let hash = group_id.encode_utf16().fold(0_i32, |hash, unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    hash.checked_abs().unwrap_or(0) % partition_count.max(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn groups_land_where_kafka_puts_them() {
        for (group_id, partition) in [
            ("", 0),
            ("test", 48),
            ("console-consumer-12345", 6),
            ("my-group", 12),
            ("polygenelubricants", 0),
            ("grüße", 23),
            ("消费者组", 38),
            ("😀", 49),
            ("g-🚀", 45),
        ] {
            assert_eq!(super::partition_for(group_id, 50), partition, "{group_id}");
        }
    }
}
