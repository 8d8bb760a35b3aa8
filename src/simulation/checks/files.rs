//! After a clean stop, `skidway verify` finds no damage on a disk where no bit has flipped.

use std::path::Path;

use crate::controller::{DataDir, Store};
use crate::host;
use crate::partition::hosted;
use crate::simulation::cluster::{Cluster, DATA_DIR};
use crate::simulation::until;
use crate::storage::verify::{Finding, Observer, Remedy, verify};

struct Findings(Vec<String>);

impl Observer for Findings {
    fn progress(&mut self, _: u64, _: u64) {}

    fn found(&mut self, finding: Finding) {
        self.0.push(finding.to_string());
    }
}

pub async fn verify_files(cluster: &Cluster) {
    for member in cluster.members.iter().filter(|it| !it.has_flipped.get()) {
        let node = member.id;
        member.machine.start(async move {
            let data_dir = DataDir::open_stopped(Path::new(DATA_DIR)).unwrap();
            let found = Store::check(&data_dir, false).unwrap();
            assert!(found.is_empty(), "node {node} has damage: {found:?}");
            let image = Store::read(&data_dir).unwrap();
            let partitions = Vec::from_iter(image.topics().flat_map(|it| hosted(it, node)));
            let (fs, path) = (host::fs(), data_dir.path());
            let mut found = Findings(found);
            let totals = verify(&*fs, path, &partitions, |_| Remedy::None, &mut found).unwrap();
            assert_eq!(totals.damaged, 0, "node {node} has damage: {:?}", found.0);
        });
        until(|| !member.machine.is_running()).await;
    }
}
