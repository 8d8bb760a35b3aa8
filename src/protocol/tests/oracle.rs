//! Checks that the table of APIs runs on each of its rows.

use std::any::type_name;
use std::collections::BTreeMap;
use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::{self as other, Decodable, Encodable, HeaderVersion, Message};

use super::{Random, encode};
use crate::protocol::{DecodeError, Reader, Request, Version, Wire};

const SAMPLES_PER_VERSION: u64 = 12;

/// Compares with the `kafka-protocol` crate in every version that both know.
pub fn compare_api<Ours, Theirs>()
where
    Ours: Request<Response: Random + Debug> + Random + Debug,
    Theirs: other::Request<Response: Debug> + Debug,
{
    assert_eq!(Ours::KEY as i16, Theirs::KEY);
    let theirs = <Theirs as Message>::VERSIONS;
    let shared =
        Vec::from_iter(Ours::VERSIONS.filter(|number| (theirs.min..=theirs.max).contains(number)));
    assert!(!shared.is_empty(), "{:?}", Ours::KEY);
    for number in shared {
        let version = Version::new(number, Ours::FIRST_FLEXIBLE);
        assert_eq!(
            version.flexible,
            <Theirs as HeaderVersion>::header_version(number) == 2
        );
        compare::<Ours, Theirs>(version);
        compare::<Ours::Response, Theirs::Response>(version);
    }
}

pub fn compare<Ours, Theirs>(version: Version)
where
    Ours: Wire + Random + Debug,
    Theirs: Decodable + Encodable + Debug,
{
    for seed in 0..SAMPLES_PER_VERSION {
        let case = format!("{} v{}, seed {seed}", type_name::<Ours>(), version.number);
        let bytes = encode(&Ours::random(&mut Rng::with_seed(seed)), version);
        let theirs = Theirs::decode(&mut bytes.clone(), version.number).expect(&case);
        let mut returned = BytesMut::new();
        theirs.encode(&mut returned, version.number).expect(&case);
        assert_eq!(returned, bytes, "{case}");
        let ours: Ours = Reader::new(&bytes).read(version).expect(&case);
        assert_eq!(encode(&ours, version), bytes, "{case}");
        assert_same_fields(&ours, &theirs, &case);
    }
}

/// Equal bytes would hide two swapped fields of one type, a wrong tag and a wrong default.
fn assert_same_fields(ours: &dyn Debug, theirs: &dyn Debug, case: &str) {
    let theirs = plain_fields(theirs);
    for (field, values) in plain_fields(ours) {
        if let Some(expected) = theirs.get(&field) {
            assert_eq!(&values, expected, "{field:?} of {case}");
        }
    }
}

/// The values of the fields that are numbers, booleans or strings, by depth and name.
fn plain_fields(message: &dyn Debug) -> BTreeMap<(usize, String), Vec<String>> {
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    for line in format!("{message:#?}").lines() {
        let Some((indented, value)) = line.trim_end_matches(',').split_once(": ") else {
            continue;
        };
        if value.parse::<i64>().is_ok() || value.parse::<bool>().is_ok() || value.starts_with('"') {
            let name = indented.trim_start();
            let key = (indented.len() - name.len(), name.to_owned());
            fields.entry(key).or_default().push(value.to_owned());
        }
    }
    fields
}

/// Covers all our versions, also those that the other codec has dropped.
pub fn damage_api<R: Request<Response: Random> + Random>() {
    let mut rng = Rng::with_seed(R::KEY as u64);
    for number in R::VERSIONS {
        let version = Version::new(number, R::FIRST_FLEXIBLE);
        damage::<R>(version, &mut rng);
        damage::<R::Response>(version, &mut rng);
    }
}

fn damage<T: Wire + Random>(version: Version, rng: &mut Rng) {
    let case = format!("{} v{}", type_name::<T>(), version.number);
    let read = |bytes: &Bytes| {
        Reader::new(bytes)
            .read::<T>(version)
            .map(|value| encode(&value, version))
    };
    for _ in 0..4 {
        let bytes = encode(&T::random(rng), version);
        let padded = [&bytes[..], b"trailing"].concat().into();
        assert_eq!(read(&padded).as_ref(), Ok(&bytes), "{case}");
        for _ in 0..bytes.len().min(20) {
            let cut = bytes.slice(..rng.usize(..bytes.len()));
            assert_eq!(read(&cut), Err(DecodeError::Truncated), "{case}");
            let mut mutated = bytes.to_vec();
            mutated[rng.usize(..bytes.len())] = [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)];
            // Whatever is accepted must be something that we can write and read again.
            if let Ok(accepted) = read(&mutated.into()) {
                assert_eq!(read(&accepted).as_ref(), Ok(&accepted), "{case}");
            }
        }
    }
}
