use super::*;

const OFFSET_KEY_BYTES: &[u8] = b"\0\x01\0\x01g\0\x01t\0\0\0\x07";
const GROUP_KEY_BYTES: &[u8] = b"\0\x02\0\x01g";

fn offset_record(committed: CommittedOffset) -> Record {
    Record::Offset(OffsetKey::new("g", "t", 7), Some(committed))
}

/// Whether the value is read as the record, and whether the record is written as the value.
fn round_trip(key: &'static [u8], value: &[u8], record: Record) -> (bool, bool) {
    let encoded = (key.into(), Some(Bytes::copy_from_slice(value)));
    let is_written = record.encode() == encoded;
    (
        Record::decode(key, Some(value)) == Ok(Some(record)),
        is_written,
    )
}

#[test]
fn every_version_of_an_offset_is_read() {
    let (offset, time, expiry) = (
        5_i64.to_be_bytes(),
        9_i64.to_be_bytes(),
        11_i64.to_be_bytes(),
    );
    let epoch = 3_i32.to_be_bytes();
    let plain = CommittedOffset {
        offset: Offset(5),
        metadata: "m".into(),
        commit_timestamp: Timestamp(9),
        ..Default::default()
    };
    let with_epoch = CommittedOffset {
        leader_epoch: LeaderEpoch(3),
        ..plain.clone()
    };
    let cases: [(&[&[u8]], _); 5] = [
        (&[b"\0\0", &offset, b"\0\x01m", &time], plain.clone()),
        (
            &[b"\0\x01", &offset, b"\0\x01m", &time, &expiry],
            CommittedOffset {
                legacy_expire_timestamp: Timestamp(11),
                ..plain.clone()
            },
        ),
        (&[b"\0\x02", &offset, b"\0\x01m", &time], plain),
        (
            &[b"\0\x03", &offset, &epoch, b"\0\x01m", &time],
            with_epoch.clone(),
        ),
        (
            &[
                b"\0\x04",
                &offset,
                &epoch,
                b"\x02m",
                &time,
                b"\x01\0\x10",
                &[0xab; 16],
            ],
            CommittedOffset {
                topic_id: Uuid::from_bytes([0xab; 16]),
                ..with_epoch
            },
        ),
    ];
    for (parts, committed) in cases {
        let value = parts.concat();
        let outcome = round_trip(OFFSET_KEY_BYTES, &value, offset_record(committed));
        assert_eq!(outcome, (true, value[1] == 4), "{value:?}");
    }
}

#[test]
fn every_version_of_a_group_is_read() {
    for version in 0..=4 {
        let text = |text: &str| match version {
            4 => [&[text.len() as u8 + 1], text.as_bytes()].concat(),
            _ => [&[0, text.len() as u8], text.as_bytes()].concat(),
        };
        let one = if version == 4 {
            vec![2]
        } else {
            vec![0, 0, 0, 1]
        };
        let since = |first: u8, bytes: &[u8]| {
            if version >= first {
                bytes.to_vec()
            } else {
                vec![]
            }
        };
        let value = [
            [
                vec![0, version],
                text("connect"),
                vec![0, 0, 0, 6],
                text("range"),
                text("m"),
            ]
            .concat(),
            [since(2, &9_i64.to_be_bytes()), one.clone()].concat(),
            [text("m"), since(3, &text("i")), text("c"), text("/h")].concat(),
            [since(1, &[0, 0, 0, 20]), vec![0, 0, 0, 10]].concat(),
            [one.clone(), vec![b's'], one, vec![b'a'], since(4, &[0, 0])].concat(),
        ]
        .concat();
        let group = StoredGroup {
            protocol_type: "connect".into(),
            generation: 6,
            protocol: Some("range".into()),
            leader: Some("m".into()),
            state_timestamp: if version >= 2 {
                Timestamp(9)
            } else {
                Timestamp::NONE
            },
            members: vec![StoredMember {
                member_id: "m".into(),
                instance_id: (version >= 3).then(|| "i".into()),
                client_id: "c".into(),
                client_host: "/h".into(),
                rebalance_timeout_ms: if version >= 1 { 20 } else { -1 },
                session_timeout_ms: 10,
                subscription: "s".into(),
                assignment: "a".into(),
            }],
        };
        assert!(group.size() >= value.len());
        let record = Record::Group("g".into(), Some(group));
        let outcome = round_trip(GROUP_KEY_BYTES, &value, record);
        assert_eq!(outcome, (true, version == 3), "{version}");
        for length in 0..value.len() {
            assert!(Record::decode(GROUP_KEY_BYTES, Some(&value[..length])).is_err());
        }
    }
}

#[test]
fn unknown_keys_are_skipped_and_unknown_values_refused() {
    assert_eq!(Record::decode(b"\0\x63whatever", Some(b"?")), Ok(None));
    assert_eq!(
        Record::decode(GROUP_KEY_BYTES, Some(b"\0\x05")),
        Err(DecodeError::UnsupportedVersion(5))
    );
}

#[test]
fn the_display_form_escapes_control_characters() {
    let (key, value) = offset_record(CommittedOffset {
        offset: Offset(5),
        metadata: "\x1b[2J\n".into(),
        expire_timestamp: Timestamp(11),
        ..Default::default()
    })
    .encode();
    let (key, value) = display_record(&key, value.as_deref()).unwrap();
    assert_eq!(key, r#"group="g" topic="t" partition=7"#);
    assert_eq!(
        value,
        r#"offset=5 leader_epoch=-1 metadata="\u{1b}[2J\n" commit_timestamp=0 expire_timestamp=11"#
    );
    assert_eq!(
        display_record(GROUP_KEY_BYTES, None),
        Some((r#"group="g""#.into(), "null".into()))
    );
}
