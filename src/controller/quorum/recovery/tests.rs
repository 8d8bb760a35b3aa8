use uuid::Uuid;

use super::*;
use crate::controller::quorum::messages::Types;
use crate::controller::quorum::storage::Members;
use crate::metadata::{Broker, Record};

/// A member of a cluster of five, whose Raft ids are their node ids. Its log ends at `index`.
fn member(node: u64, voters: &[u64], index: u64) -> Testimony {
    let broker = |id: u64| {
        Record::BrokerChanged(Broker {
            id: node_of(id),
            directory: Uuid::from_u128(id.into()),
            ..Broker::local(&BrokerConfig::default())
        })
    };
    Testimony {
        raft_id: node,
        address: Address::default(),
        directory: Some(Uuid::from_u128(node.into())),
        is_sound: true,
        leader: None,
        last_log_id: Some(openraft::testing::log_id::<Types>(1, 0, index)),
        members: Members {
            voter_sets: vec![voters.iter().copied().collect()],
            addresses: BTreeMap::new(),
        },
        metadata: SnapshotData {
            version: index,
            records: (0..5).map(broker).collect(),
        },
    }
}

/// On node 0.
fn plan(heard: impl IntoIterator<Item = Testimony>) -> Result<RecoveryPlan, String> {
    let survey = Survey {
        heard: (heard.into_iter().map(|it| (node_of(it.raft_id), it))).collect(),
        silent: Vec::new(),
    };
    let decided = decide(&survey, &Image::new("c", &BrokerConfig::default()));
    decided.map(|it| it.0).map_err(|error| error.to_string())
}

const THREE: &[u64] = &[0, 1, 2];

#[test]
fn a_quorum_that_works_or_could_is_not_replaced() {
    let follower = Testimony {
        leader: Some(NodeId(1)),
        ..member(3, THREE, 5)
    };
    let refusal = plan([member(0, THREE, 5), follower]).unwrap_err();
    assert!(refusal.contains("node 1 leads it"), "{refusal}");
    let copy = |node| Testimony {
        is_sound: false,
        ..member(node, THREE, 5)
    };
    for heard in [
        vec![member(0, THREE, 5), member(1, THREE, 4)],
        vec![copy(0), copy(1), copy(2)],
        // The newest log says who votes.
        vec![member(0, THREE, 5), member(3, &[0, 1, 3], 6)],
    ] {
        assert!(plan(heard).unwrap_err().contains("most voters still have"));
    }
    assert!(plan([member(0, THREE, 5), copy(1)]).is_ok());
}

#[test]
fn the_newest_metadata_is_taken_and_survivors_vote_first() {
    let wiped = Testimony {
        raft_id: 7 << 32 | 1,
        directory: Some(Uuid::max()),
        last_log_id: None,
        ..member(1, &[], 0)
    };
    let found = plan([member(0, THREE, 5), wiped, member(4, THREE, 9)]).unwrap();
    assert_eq!(found.metadata_from, NodeId(4));
    assert_eq!(found.voters, [0, 1, 4].map(NodeId));
    let lost = Vec::from_iter(found.lost.iter().map(|it| it.node.0));
    assert_eq!((lost, found.may_lack_changes), (vec![1, 2, 3], true));

    // Of two voters, each has every change.
    assert!(!plan([member(0, &[0, 1], 5)]).unwrap().may_lack_changes);
}
