//! A cause, in words, with its evidence.

use serde::Serialize;

use super::scene::Scene;
use crate::host::kernel::Measure;
use crate::tools::loadgen::breakdown::{MIB, figure, percent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Frozen,
    Throttled,
    StolenCore,
    Memory,
    NoisyClient,
    BusyCore,
    OtherDiskUser,
    BacklogReader,
    Housekeeping,
    SlowDisk,
    SlowFollower,
    SlowReader,
    SlowSender,
    Unknown,
}

impl Cause {
    /// It says where the time went, at best, and not why.
    pub fn is_vague(self) -> bool {
        matches!(self, Self::Unknown | Self::SlowDisk | Self::BusyCore)
    }

    pub fn hits_only_the_culprit(self) -> bool {
        matches!(self, Self::SlowReader | Self::SlowSender)
    }

    pub fn says(self, explanation: impl Into<String>) -> Verdict {
        Verdict {
            cause: self,
            culprit: None,
            explanation: explanation.into(),
            evidence: Vec::new(),
        }
    }
}

pub struct Verdict {
    pub cause: Cause,
    pub culprit: Option<String>,
    pub explanation: String,
    pub evidence: Vec<String>,
}

impl Verdict {
    pub fn blaming(mut self, culprit: impl ToString) -> Self {
        self.culprit = Some(culprit.to_string());
        self
    }

    pub fn since(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }
}

pub fn cannot_tell(scene: &Scene) -> Verdict {
    (Cause::Unknown.says("Cannot tell."))
        .since(pressure(scene, Measure::CpuPressureUs, "a CPU"))
        .since(pressure(scene, Measure::IoPressureUs, "I/O"))
}

pub fn pressure(scene: &Scene, measure: Measure, what: &str) -> Option<String> {
    let share = percent(scene.measured(measure)?, scene.seconds() * 1e6);
    Some(format!(
        "Some task of the machine waited for {what} {share} of the time."
    ))
}

pub fn mib(bytes_a_second: f64) -> String {
    format!("{} MiB/s", figure(bytes_a_second / MIB))
}
