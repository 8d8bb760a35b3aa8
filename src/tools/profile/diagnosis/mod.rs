//! Finds the spikes in the nodes' histories, and says what caused each. It does no I/O.
//!
//! A symptom is a slow request or a long stall. Each is explained by itself, from the frames that it
//! overlaps. Neighbours with one cause then make a spike.

mod causes;
mod clients;
mod cpu;
mod disk;
mod scene;
#[cfg(test)]
mod tests;
mod usual;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use crate::ids::{NodeId, Timestamp};
use crate::metrics::flight::{Breakdown, Frame};
use crate::metrics::{Kind, SlowRequest};
use scene::Scene;
use usual::Usual;
use verdict::{Cause, Verdict};

/// A stall that no request is known to have met must be this many times the threshold.
const LONE_STALL_FACTOR: f64 = 5.0;
/// Symptoms of one cause belong to one spike if no more than this lies between them.
const GAP_MS: i64 = 2000;
const MAX_NAMES: usize = 32;

/// Each node's frames, oldest first.
pub type Histories<'a> = BTreeMap<NodeId, &'a [Frame]>;

#[derive(Clone, Debug, Serialize)]
pub struct Spike {
    pub node_id: NodeId,
    pub start_ms: Timestamp,
    pub end_ms: Timestamp,
    /// The slowest request's total and kind, or the stall's length if that is all there was.
    pub worst_us: f64,
    pub request: Option<String>,
    pub slow_requests: u64,
    /// Who was hit.
    pub clients: BTreeSet<String>,
    pub users: BTreeSet<String>,
    pub partitions: BTreeSet<String>,
    pub cause: Cause,
    /// The client's id or the follower's, where the cause is one of those.
    pub culprit: Option<String>,
    pub explanation: String,
    pub evidence: Vec<String>,
}

struct Symptom<'a> {
    /// The one that holds it.
    frame: &'a Frame,
    start_ms: Timestamp,
    end_ms: Timestamp,
    length_us: f64,
    core: usize,
    request: Option<&'a SlowRequest>,
}

/// Symptoms that belong together, with the verdict on the worst of them.
struct Episode<'a> {
    symptoms: Vec<Symptom<'a>>,
    start_ms: Timestamp,
    end_ms: Timestamp,
    worst: usize,
    verdict: Verdict,
}

/// In the order of time. Without a `threshold`, each node's follows from what is usual for it.
pub fn diagnose(histories: &Histories, threshold: Option<Duration>) -> Vec<Spike> {
    let mut spikes = Vec::new();
    for (&node_id, frames) in histories {
        let usual = Usual::of(frames);
        let limit_us = threshold.map_or(usual.limit_us(), |it| it.as_secs_f64() * 1e6);
        let mut symptoms = Vec::from_iter(frames.iter().flat_map(|it| symptoms(it, limit_us)));
        symptoms.sort_by_key(|symptom| symptom.start_ms);
        let judged = symptoms.into_iter().map(|symptom| {
            let verdict = causes::explain(&Scene::of(&symptom, frames, histories, &usual));
            (symptom, verdict)
        });
        let episodes = absorb_the_vague(group(judged));
        spikes.extend(
            episodes
                .into_iter()
                .map(|it| it.into_spike(node_id, limit_us)),
        );
    }
    spikes.sort_by_key(|spike| spike.start_ms);
    spikes
}

fn symptoms(frame: &Frame, limit_us: f64) -> impl Iterator<Item = Symptom<'_>> {
    let is_urgent = |slow: &&SlowRequest| Kind::URGENT.contains(&&*slow.request);
    let requests = frame
        .slowest
        .iter()
        .filter(is_urgent)
        .map(move |slow| Symptom {
            frame,
            start_ms: slow.start_ms(),
            end_ms: slow.end_ms,
            length_us: slow.total_us,
            core: slow.core,
            request: Some(slow),
        });
    let stalls = frame.stalls.iter().map(move |stall| Symptom {
        frame,
        start_ms: stall.start_ms(),
        end_ms: stall.end_ms,
        length_us: stall.length_us as f64,
        core: stall.core,
        request: None,
    });
    let stalls = stalls.filter(move |it| it.length_us >= limit_us * LONE_STALL_FACTOR);
    (requests.filter(move |it| it.length_us >= limit_us)).chain(stalls)
}

/// The symptoms come in the order of their starts.
fn group<'a>(judged: impl Iterator<Item = (Symptom<'a>, Verdict)>) -> Vec<Episode<'a>> {
    let (mut episodes, mut latest) = (Vec::<Episode>::new(), BTreeMap::<_, usize>::new());
    for (symptom, verdict) in judged {
        let key = (verdict.cause, verdict.culprit.clone());
        // A minute keeps only its worst symptoms, however long their cause went on.
        let gap_ms = GAP_MS.max(symptom.frame.covered_ms.min(60_000) as i64);
        let is_near = |&place: &usize| symptom.start_ms.since(episodes[place].end_ms) <= gap_ms;
        let Some(place) = latest.get(&key).copied().filter(is_near) else {
            latest.insert(key, episodes.len());
            episodes.push(Episode {
                start_ms: symptom.start_ms,
                end_ms: symptom.end_ms,
                symptoms: vec![symptom],
                worst: 0,
                verdict,
            });
            continue;
        };
        let episode = &mut episodes[place];
        let rank = |it: &Symptom| (it.request.is_some(), it.length_us);
        if rank(&symptom) > rank(&episode.symptoms[episode.worst]) {
            (episode.worst, episode.verdict) = (episode.symptoms.len(), verdict);
        }
        episode.end_ms = episode.end_ms.max(symptom.end_ms);
        episode.symptoms.push(symptom);
    }
    episodes
}

/// What has no clear cause, in the midst of something worse that has one, is a part of that.
fn absorb_the_vague(episodes: Vec<Episode>) -> Vec<Episode> {
    let (vague, mut clear): (Vec<_>, Vec<_>) = episodes
        .into_iter()
        .partition(|it| it.verdict.cause.is_vague());
    let worst = |episode: &Episode| episode.symptoms[episode.worst].length_us;
    let mut left = Vec::new();
    for episode in vague {
        let holds = |other: &&mut Episode| {
            !other.verdict.cause.hits_only_the_culprit()
                && other.start_ms <= episode.start_ms
                && episode.end_ms <= other.end_ms.saturating_add(GAP_MS / 2)
                && worst(other) >= worst(&episode)
        };
        match clear.iter_mut().find(holds) {
            Some(other) => other.symptoms.extend(episode.symptoms),
            None => left.push(episode),
        }
    }
    clear.append(&mut left);
    clear
}

impl Episode<'_> {
    fn into_spike(self, node_id: NodeId, limit_us: f64) -> Spike {
        let (worst, limit) = (&self.symptoms[self.worst], (limit_us * 1e3) as u64);
        let requests = || {
            self.symptoms
                .iter()
                .filter_map(|it| Some((it.frame, it.request?)))
        };
        let kinds = requests().map(|(frame, slow)| ((frame.end_ms, &slow.request), frame));
        let kinds = BTreeMap::from_iter(kinds);
        let counts = kinds
            .iter()
            .filter_map(|(&(_, kind), frame)| frame.requests.get(kind));
        let counts = counts.map(|request| request.total.count_from(limit));

        // A frame lists only its slowest requests, but its rows show who else had a slow one.
        let is_shared = !self.verdict.cause.hits_only_the_culprit();
        let hit = |of_request: fn(&SlowRequest) -> Option<&String>,
                   rows: fn(&Frame) -> &Breakdown| {
            let rows = kinds.values().flat_map(|frame| &rows(frame).rows);
            let rows = rows.filter(|(_, usage)| is_shared && usage.slowest >= limit);
            let named = requests().filter_map(|(_, slow)| of_request(slow));
            let names = BTreeSet::from_iter(named.chain(rows.map(|(name, _)| name)));
            names.into_iter().take(MAX_NAMES).cloned().collect()
        };
        Spike {
            node_id,
            start_ms: self.start_ms,
            end_ms: self.end_ms,
            worst_us: worst.length_us,
            request: worst.request.map(|slow| slow.request.clone()),
            slow_requests: counts.fold(0, u64::saturating_add),
            clients: hit(|slow| Some(&slow.client_id), |frame| &frame.clients),
            users: hit(|slow| slow.user.as_ref(), |frame| &frame.users),
            partitions: hit(|slow| slow.partition.as_ref(), |frame| &frame.partitions),
            cause: self.verdict.cause,
            culprit: self.verdict.culprit,
            explanation: self.verdict.explanation,
            evidence: self.verdict.evidence,
        }
    }
}
