//! After a clean stop of a whole cluster, the replicas' files agree.

use std::collections::BTreeMap;
use std::path::Path;

use crate::batch;
use crate::host::disk::Fs;
use crate::ids::{LeaderEpoch, Offset, ProducerId};
use crate::simulation::cluster::{Cluster, DATA_DIR};
use crate::simulation::faults::files_in;

/// Each record's leader epoch, producer, key and value.
type Content = BTreeMap<Offset, (LeaderEpoch, ProducerId, Option<Vec<u8>>, Option<Vec<u8>>)>;

fn read(fs: &dyn Fs, directory: &Path) -> Content {
    let mut segments = files_in(fs, directory);
    segments.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    let mut content = Content::new();
    for path in segments {
        for (header, bytes) in batch::batches(&fs.read_whole(&path).unwrap()) {
            assert!(batch::crc_matches(bytes), "{path:?} has a damaged batch");
            for record in batch::Records::decode(bytes).unwrap().iter() {
                let record = record.unwrap();
                let [key, value] = [record.key, record.value].map(|bytes| bytes.map(Vec::from));
                content.insert(
                    record.offset,
                    (header.leader_epoch(), header.producer_id(), key, value),
                );
            }
        }
    }
    content
}

pub fn compare_replicas(cluster: &Cluster) {
    for topic in cluster.image().unwrap().topics() {
        for (index, state) in topic.partitions.iter().enumerate() {
            let directory = Path::new(DATA_DIR).join(format!("{}-{index}", topic.name));
            let members = state
                .replicas
                .iter()
                .map(|id| &cluster.members[id.0 as usize]);
            let sound = members.filter(|member| !member.has_flipped.get());
            let copies =
                Vec::from_iter(sound.map(|it| (it.id, read(&it.machine.fs(), &directory))));
            for ((first, ours), (second, theirs)) in
                copies.iter().zip(copies.iter().cycle().skip(1))
            {
                let held = theirs.keys().next().zip(theirs.keys().next_back());
                let held = held.map_or(Default::default(), |(first, last)| *first..*last + 1);
                for (offset, record) in ours.range(held) {
                    // Each replica compacts by itself.
                    let other = theirs
                        .get(offset)
                        .or(topic.config.compact.then_some(record));
                    assert!(
                        other == Some(record),
                        "nodes {first} and {second} differ at offset {offset} of {directory:?}"
                    );
                }
            }
        }
    }
}
