//! Asks the cluster for a plan, shows it and carries it out. That may be interrupted and run again.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::cli::output::{Output, cell, count, joined};
use crate::cli::rates::format_bytes;
use crate::config::{balancing, broker_setting};
use crate::metadata::balance::{Goal, NodeShare, Obstacle, Plan, PlannedMove};
use crate::server::skidway_admin::moves::{BeginMoves, PlanMoves};
use crate::tools::client::{Cluster, TopicPartition};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const REMINDER_INTERVAL: Duration = Duration::from_secs(10);
/// Keeps a request below its limit.
const MOVES_PER_REQUEST: usize = 1000;
const NAMES_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Pace {
    /// Print the moves, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, print JSON
    #[arg(long, requires = "dry_run")]
    pub json: bool,
    /// How many partitions are copied at once
    #[arg(long, value_name = "N", default_value = "20")]
    at_once: NonZeroUsize,
    /// The bytes a second at which each node copies, such as 200M, or none [default: the cluster's skidway.balance.throttle.bytes]
    #[arg(long, value_name = "BYTES", value_parser = parse_throttle)]
    throttle: Option<u64>,
}

impl Pace {
    /// Every move begins at once, so that the cluster finishes them if the command is interrupted.
    pub const ALL_AT_ONCE: Self = Self {
        dry_run: false,
        json: false,
        at_once: NonZeroUsize::MAX,
        throttle: None,
    };
}

fn parse_throttle(text: &str) -> Result<u64, &'static str> {
    let size = broker_setting(balancing::THROTTLE).and_then(|setting| setting.check(text).ok());
    let bytes = size.and_then(|bytes| bytes.parse().ok());
    (bytes.or((text == "none").then_some(u64::MAX)))
        .ok_or("expected a size of at least 1K, such as 200M, or none")
}

pub fn plan(cluster: &mut Cluster, goal: &Goal) -> Result<Plan> {
    Ok(cluster.ask_any(&PlanMoves(goal.clone()))?)
}

/// Fails with the first of these kinds of obstacle that the plan has met.
pub fn check(plan: &Plan, kinds: &[Obstacle]) -> Result<()> {
    for kind in kinds {
        let met = plan
            .obstacles
            .iter()
            .filter(|(_, obstacle)| obstacle == kind);
        let mut names = joined(met.clone().take(NAMES_SHOWN).map(|(name, _)| name), ", ");
        match met.count() {
            0 => continue,
            all if all > NAMES_SHOWN => names += &format!(" and {} more", all - NAMES_SHOWN),
            _ => {}
        }
        match kind {
            Obstacle::NoOtherNode => bail!(
                "every running node that may take a replica holds {names} already; start or add a \
                 node, or choose fewer replicas with `skidway topics --alter --replication-factor`"
            ),
            Obstacle::NoRoom => {
                bail!("no other node has room for {names}; free some disk space, or add a node")
            }
            Obstacle::Damaged => bail!(
                "every in-sync replica of {names} is damaged, so none is copied or dropped; see \
                 `skidway verify`, and run this again once they are mended or repaired"
            ),
            Obstacle::Leaderless => bail!(
                "there is no leader to copy {names} from; start a node that has the records, delete \
                 the topic, or see `skidway cluster accept-loss`"
            ),
        }
    }
    Ok(())
}

/// The obstacles for which nothing should be begun. The partitions without a leader may get one.
pub const NO_PLACE: &[Obstacle] = &[Obstacle::NoOtherNode, Obstacle::NoRoom];

fn list(moves: &[PlannedMove], output: &mut Output) -> Result<()> {
    for it in moves {
        let (from, to) = (joined(&it.from, ","), joined(&it.to, ","));
        output.line(format_args!(
            "{}-{}: {from} -> {to}",
            it.topic, it.partition
        ))?;
    }
    Ok(())
}

/// For a dry run.
pub fn show(plan: &Plan, output: &mut Output) -> Result<()> {
    let change = |before: String, after: String| match before == after {
        true => before,
        false => format!("{before} -> {after}"),
    };
    let row = |it: &NodeShare| {
        let cells = [it.before, it.after].map(|share| {
            [
                share.replicas.to_string(),
                share.preferred_leaders.to_string(),
                format_bytes(share.size_bytes),
                format_bytes(share.written_bytes_per_second),
            ]
        });
        let [before, after] = cells;
        let state = match (it.is_running, it.is_cordoned) {
            (false, _) => "down",
            (_, true) => "cordoned",
            _ => "up",
        };
        let changes = before
            .into_iter()
            .zip(after)
            .map(|(before, after)| change(before, after));
        let names = [it.node.to_string(), cell(it.rack.as_ref()), state.into()];
        Vec::from_iter(names.into_iter().chain(changes))
    };
    list(&plan.moves, output)?;
    let titles = [
        "NODE",
        "RACK",
        "STATE",
        "REPLICAS",
        "LEADERS",
        "SIZE",
        "WRITTEN/S",
    ];
    output.table(
        &titles.map(|title| (title, 0)),
        &Vec::from_iter(plan.nodes.iter().map(row)),
    )?;
    let copied = plan
        .moves
        .iter()
        .map(|it| it.size_bytes.saturating_mul(it.added().count() as u64));
    output.line(format_args!(
        "{} partition(s) would change. That copies {}.",
        plan.moves.len(),
        format_bytes(copied.fold(0, u64::saturating_add))
    ))?;
    if !plan.under_way.is_empty() {
        let moves = count(plan.under_way.len(), "move");
        output.line(format_args!("This comes after the {moves} under way."))?;
    }
    Ok(())
}

/// Plans again until nothing is left to move, since the cluster may change meanwhile. Gives the
/// last plan.
pub fn carry_out(
    cluster: &mut Cluster,
    goal: &Goal,
    pace: &Pace,
    output: &mut Output,
) -> Result<Plan> {
    loop {
        let plan = plan(cluster, goal)?;
        if plan.moves.is_empty() && plan.under_way.is_empty() {
            return check(&plan, &[Obstacle::Damaged]).map(|()| plan);
        }
        list(&plan.moves, output)?;
        follow(cluster, goal, &plan, pace, output)?;
    }
}

/// The names of the partitions that await a repair. A move may meet damage that nobody knew of.
fn damaged(cluster: &mut Cluster, goal: &Goal) -> BTreeSet<String> {
    // A plan may be refused while a node starts, which is no reason to stop waiting.
    let obstacles = plan(cluster, goal)
        .unwrap_or_default()
        .obstacles
        .into_iter();
    let found = obstacles.filter(|(_, obstacle)| *obstacle == Obstacle::Damaged);
    found.map(|(name, _)| name).collect()
}

/// Begins the moves a few at a time, and returns when none of the plan's is under way, but for
/// those that await a repair.
fn follow(
    cluster: &mut Cluster,
    goal: &Goal,
    plan: &Plan,
    pace: &Pace,
    output: &mut Output,
) -> Result<()> {
    let begin = |cluster: &mut Cluster, moves: &[PlannedMove]| {
        moves.chunks(MOVES_PER_REQUEST).try_for_each(|moves| {
            let (moves, throttle) = (moves.to_vec(), pace.throttle);
            cluster.ask_any(&BeginMoves { moves, throttle }).map(drop)
        })
    };
    if pace.throttle.is_some() {
        // They stay as they are, but for their throttle.
        let same = |it: &PlannedMove| PlannedMove {
            from: Vec::new(),
            ..it.clone()
        };
        begin(cluster, &Vec::from_iter(plan.under_way.iter().map(same)))?;
    }
    let all = plan.under_way.iter().chain(&plan.moves);
    let own = BTreeMap::from_iter(all.map(|it| {
        let name = format!("{}-{}", it.topic, it.partition);
        (TopicPartition::new(&it.topic, it.partition), name)
    }));
    let mut stalled = BTreeSet::<String>::new();
    let mut waiting = &plan.moves[..];
    let mut last_told = (own.len(), Instant::now());
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let is_slow = last_told.1.elapsed() >= REMINDER_INTERVAL;
        if is_slow {
            stalled = damaged(cluster, goal);
        }
        let moving = cluster.reassignments()?.into_keys();
        let moving = Vec::from_iter(moving.filter_map(|partition| own.get(&partition)));
        let under_way = moving
            .iter()
            .filter(|it| !stalled.contains(it.as_str()))
            .count();
        let left = moving.len() + waiting.len();
        if left != last_told.0 || is_slow {
            last_told = (left, Instant::now());
            let all = own.len();
            output.line(format_args!("Moved {} of {all}.", all.saturating_sub(left)))?;
        }
        output.flush()?;
        if under_way == 0 && waiting.is_empty() {
            return Ok(());
        }
        let room = pace.at_once.get().saturating_sub(under_way);
        let (next, rest) = waiting.split_at(room.min(waiting.len()));
        begin(cluster, next)?;
        waiting = rest;
    }
}
