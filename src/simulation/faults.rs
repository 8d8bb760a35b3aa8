//! What goes wrong, and when. Faults overlap freely, but only one node of a run ever loses data
//! that it has synced: an acknowledged record is promised to outlive one disk, and not two. Scattered
//! damage takes the place of that in some runs.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use clap::ValueEnum;

use super::checks::Ledger;
use super::cluster::{Cluster, DATA_DIR, Member};
use super::scattered_damage::ScatteredDamage;
use super::{any, between, one_in, rest, until};
use crate::host::disk::Fs;
use crate::host::disk::simulated::SimulatedFs;
use crate::host::side::timeout;
use crate::host::simulated::{self, DiskPace, network};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Fault {
    Kill,
    /// Inside a write or a sync, which may be one of recovery's.
    CrashInDiskOperation,
    PowerLoss,
    PowerLossOfAll,
    /// While its disk is behind with what it was asked to write. It is back before it is missed.
    BriefPowerLoss,
    CleanRestart,
    Pause,
    SlowDisk,
    HungDisk,
    FullDisk,
    ClockJump,
    Isolation,
    CutLink,
    CutOneWay,
    StalledConnections,
    ResetConnections,
    LostDisk,
    OldCopy,
    FlippedBit,
    /// As soon as `acks=1` is answered, on a slow disk.
    #[value(skip)]
    KillAfterAcknowledgement,
    /// A clean restart on a slow disk, and perhaps another end while it opens its partitions.
    #[value(skip)]
    SlowStart,
    /// Each replica of a partition is damaged in another place.
    #[value(skip)]
    ScatteredDamage,
}

impl Fault {
    /// Whether only other nodes can make up for it.
    fn needs_cluster(self) -> bool {
        use Fault::*;
        matches!(self, FullDisk | ClockJump | LostDisk | OldCopy | FlippedBit)
    }
}

struct Injector {
    cluster: Rc<Cluster>,
    ledger: Rc<Ledger>,
    /// The one node that may lose data, and the one whose clock may be wrong.
    unlucky: usize,
    /// With whether a bit had flipped on it.
    old_copy: RefCell<Option<(SimulatedFs, bool)>>,
    scattered: ScatteredDamage,
    under_way: Cell<u32>,
}

/// Returns when every fault has ended.
pub async fn inject(cluster: &Rc<Cluster>, ledger: &Rc<Ledger>) {
    // A run that has only some kinds reaches further with each than one that has them all.
    let all = Fault::value_variants();
    let mut kinds = Vec::from_iter(all.iter().copied().filter(|_| one_in(3)));
    kinds.push(any(all));
    let layout = cluster.layout;
    if layout.is_alone {
        kinds.retain(|kind| !kind.needs_cluster());
        kinds.extend([Fault::SlowStart; 2]);
    }
    if layout.has_scattered_damage {
        kinds.retain(|kind| !matches!(kind, Fault::LostDisk | Fault::OldCopy | Fault::FlippedBit));
        kinds.extend(vec![Fault::ScatteredDamage; 1 + kinds.len() / 2]);
    }
    kinds.extend(
        layout
            .has_acks_one
            .then_some(Fault::KillAfterAcknowledgement),
    );
    // A partition of one replica cannot outlive its disk.
    let last = cluster.members.len() as u64 - 1;
    let first = u64::from(layout.has_acks_one).min(last);
    let injector = Rc::new(Injector {
        cluster: cluster.clone(),
        ledger: ledger.clone(),
        unlucky: between(first..=last) as usize,
        old_copy: RefCell::default(),
        scattered: ScatteredDamage::default(),
        under_way: Cell::new(0),
    });
    // Many short runs find more than a few long ones, but some faults need time to show.
    let (seconds, gaps) = match one_in(5) {
        true => (8..=20, [700, 2000, 4000]),
        false => (2..=6, [300, 700, 2000]),
    };
    let longest_gap = any(&gaps);
    let end = simulated::elapsed() + Duration::from_secs(between(seconds));
    while simulated::elapsed() < end {
        rest(0..=longest_gap).await;
        let (injector, fault) = (injector.clone(), any(&kinds));
        injector.under_way.update(|count| count + 1);
        simulated::spawn(async move {
            injector.apply(fault).await;
            injector.under_way.update(|count| count - 1);
        });
    }
    until(|| injector.under_way.get() == 0).await;
    for member in &cluster.members {
        member.machine.fs().crash_after(u64::MAX / 2);
        // A copy that has found no room is promised back only after a restart.
        if member.is_short_of_space.take() {
            member.machine.kill();
        }
    }
    simulated::spawn(restart_for_failed_copies(cluster.clone()));
    tracing::debug!("the faults have stopped");
}

/// A copy that is found damaged twice in a run stays offline until a restart. A flipped bit may be
/// found at any time.
async fn restart_for_failed_copies(cluster: Rc<Cluster>) {
    while let Some(image) = cluster.image() {
        let is_struck = |it: &&Member| it.has_flipped.get() || cluster.layout.has_scattered_damage;
        for member in cluster.members.iter().filter(is_struck) {
            let mut partitions = image.topics().flat_map(|topic| &topic.partitions);
            if partitions.any(|state| state.offline.contains(&member.id)) {
                member.machine.kill();
            }
        }
        rest(3000..=5000).await;
    }
}

async fn a_while() {
    rest(0..=any(&[50, 1000, 3500, 7000])).await;
}

/// Keeps a node that has ended from starting, and lets `change` at its disk.
async fn keep_down(member: &Member, change: impl FnOnce()) {
    member.holds.update(|holds| holds + 1);
    change();
    a_while().await;
    member.holds.update(|holds| holds - 1);
}

async fn start_slowly(member: &Member) {
    let machine = member.machine;
    member.holds.update(|holds| holds + 1);
    member.must_stop.set(true);
    until(|| !machine.is_running()).await;
    machine.set_disk_pace(DiskPace::Within(Duration::from_millis(between(30..=100))));
    member.holds.update(|holds| holds - 1);
    until(|| member.image().is_some()).await;
    rest(0..=300).await;
    match between(0..=5) {
        0 => machine.kill(),
        1 => member.lose_power(),
        2 => member.must_stop.set(true),
        _ => {}
    }
    rest(0..=500).await;
    machine.set_disk_pace(DiskPace::USUAL);
}

impl Injector {
    /// The quorum's leader is likelier than the others.
    fn any_member(&self) -> &Member {
        let members = &self.cluster.members;
        let leader = members.iter().find(|member| member.leads_quorum.get());
        (leader.filter(|_| one_in(3))).unwrap_or_else(|| any(&Vec::from_iter(members)))
    }

    async fn apply(&self, fault: Fault) {
        let member = match fault {
            Fault::ClockJump | Fault::LostDisk | Fault::OldCopy | Fault::FlippedBit => {
                &self.cluster.members[self.unlucky]
            }
            Fault::KillAfterAcknowledgement => self.cluster.first(),
            _ => self.any_member(),
        };
        let (machine, other) = (member.machine, self.any_member().machine);
        tracing::debug!("fault: {fault:?} on node {}", member.id);
        match fault {
            Fault::Kill => keep_down(member, || machine.kill()).await,
            Fault::CrashInDiskOperation => {
                for _ in 0..between(1..=3) {
                    member.crash_after(between(0..=60), one_in(2));
                    rest(100..=1500).await;
                }
            }
            Fault::PowerLoss => keep_down(member, || member.lose_power()).await,
            Fault::PowerLossOfAll => {
                let all = self.cluster.members.iter();
                let outages = all.map(|member| keep_down(member, || member.lose_power()));
                futures_util::future::join_all(outages).await;
            }
            Fault::BriefPowerLoss => {
                machine.set_disk_pace(DiskPace::Hung);
                rest(0..=700).await;
                member.lose_power();
                machine.set_disk_pace(DiskPace::USUAL);
            }
            Fault::CleanRestart => {
                member.must_stop.set(true);
                a_while().await;
            }
            Fault::Pause => {
                machine.pause();
                a_while().await;
                machine.resume();
            }
            Fault::SlowDisk | Fault::HungDisk => {
                machine.set_disk_pace(match fault {
                    Fault::HungDisk => DiskPace::Hung,
                    _ => DiskPace::Within(Duration::from_millis(between(5..=100))),
                });
                a_while().await;
                machine.set_disk_pace(DiskPace::USUAL);
            }
            Fault::FullDisk => {
                let fs = machine.fs();
                member.is_short_of_space.set(true);
                fs.set_available(any(&[0, 16 << 10, 900 << 10]));
                a_while().await;
                fs.make_unlimited();
            }
            Fault::ClockJump => {
                self.ledger.has_wrong_clock.set(true);
                machine.set_clock_offset(any(&[-86_400_000, -500, 500, 7_200_000]));
                a_while().await;
                machine.set_clock_offset(0);
            }
            Fault::Isolation | Fault::CutLink | Fault::CutOneWay => {
                let mut others = Vec::from_iter(self.cluster.members.iter().map(|it| it.machine));
                others.retain(|it| {
                    *it != machine && (*it == other || !matches!(fault, Fault::CutLink))
                });
                if one_in(2) {
                    others.push(simulated::Machine::current());
                }
                let ways = match fault {
                    Fault::CutOneWay => any(&[[true, false], [false, true]]),
                    _ => [true, true],
                };
                for other in others {
                    let links = [(machine, other), (other, machine)].into_iter().zip(ways);
                    (links.filter(|(_, is_cut)| *is_cut))
                        .for_each(|((from, to), _)| network::cut(from, to));
                }
                a_while().await;
                network::heal();
            }
            Fault::StalledConnections => {
                (0..between(1..=8)).for_each(|_| network::stall_a_connection());
                a_while().await;
                network::heal();
            }
            Fault::ResetConnections => {
                for _ in 0..between(1..=30) {
                    network::reset_a_connection();
                    rest(0..=30).await;
                }
            }
            Fault::LostDisk => {
                member.lose_power();
                keep_down(member, || member.wipe()).await;
            }
            Fault::OldCopy => match self.old_copy.take() {
                None => {
                    let copy = (machine.fs().copy(true), member.has_flipped.get());
                    self.old_copy.replace(Some(copy));
                }
                Some((copy, has_flipped)) => {
                    machine.kill();
                    member.has_flipped.set(has_flipped);
                    keep_down(member, || machine.replace_disk(copy)).await;
                }
            },
            Fault::FlippedBit => {
                member.has_flipped.set(true);
                flip_a_bit(&machine.fs());
            }
            Fault::KillAfterAcknowledgement => {
                machine.set_disk_pace(DiskPace::Within(Duration::from_millis(20)));
                let acknowledged = self.ledger.acks_one.next();
                let outcome = timeout(Duration::from_secs(2), acknowledged).await;
                machine.set_disk_pace(DiskPace::USUAL);
                if outcome.is_ok() {
                    tracing::debug!("node {} is killed after it has answered acks=1", member.id);
                    keep_down(member, || machine.kill()).await;
                }
            }
            Fault::SlowStart => start_slowly(member).await,
            Fault::ScatteredDamage => self.scattered.strike(&self.cluster, &self.ledger).await,
        }
    }
}

pub fn files_in(fs: &dyn Fs, directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs.list(directory).unwrap_or_default() {
        match entry.is_directory {
            true => files.extend(files_in(fs, &directory.join(entry.name))),
            false => files.push(directory.join(entry.name)),
        }
    }
    files.sort();
    files
}

/// In a byte that is not zero, since most of a preallocated file holds nothing.
fn flip_a_bit(fs: &SimulatedFs) {
    let mut files = files_in(fs, Path::new(DATA_DIR));
    if one_in(2) {
        files.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    }
    let Some(path) = (!files.is_empty()).then(|| any(&files)) else {
        return;
    };
    let content = (fs as &dyn Fs).read_whole(&path).unwrap();
    let used = Vec::from_iter((0..content.len().min(256 << 10)).filter(|at| content[*at] != 0));
    if !used.is_empty() {
        let position = any(&used) as u64;
        tracing::debug!("a bit flips in {path:?} at position {position}");
        fs.flip(&path, position, 1 << between(0..=7));
    }
}
