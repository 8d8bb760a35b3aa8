//! How much worse a figure may become before a comparison fails.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::{Comparison, Difference, Verdict};
use crate::tools::loadgen::figures::{FIGURES, Figure, HIGHEST_RATE};

/// `5%`, or `publish_p99=20%`.
#[derive(Clone, Debug)]
pub struct Threshold {
    figure: Option<&'static str>,
    percent: f64,
}

impl FromStr for Threshold {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, amount) = text.split_once('=').unzip();
        // Without the sign, 0.05 could be a share as well as a percentage.
        let percent = (amount.unwrap_or(text).trim().strip_suffix('%'))
            .and_then(|number| number.trim().parse().ok())
            .filter(|percent| (0.0..f64::INFINITY).contains(percent))
            .context("expected a percentage, such as 5% or publish_p99=20%")?;
        let keys = Vec::from_iter(FIGURES.iter().chain([&HIGHEST_RATE]).map(|it| it.key));
        let known = |name: &str| {
            let key = name.trim().replace(['-', '.'], "_");
            let found = keys.iter().copied().find(|it| *it == key);
            found.with_context(|| format!("{name:?} is not one of {}", keys.join(", ")))
        };
        Ok(Self {
            figure: name.map(known).transpose()?,
            percent,
        })
    }
}

/// One that names the figure wins, and of two alike the later.
fn allowed(thresholds: &[Threshold], figure: &Figure) -> Option<f64> {
    let naming = |key| thresholds.iter().rfind(|it| it.figure == key);
    let general = naming(None).filter(|_| figure.is_main);
    Some(naming(Some(figure.key)).or(general)?.percent)
}

impl Comparison {
    /// Finds the regressions: what is worse by more than its threshold, unless the noise explains it.
    pub fn hold_to(&mut self, thresholds: &[Threshold]) -> Result<()> {
        for key in thresholds.iter().filter_map(|it| it.figure) {
            ensure!(
                self.differences.iter().any(|it| it.figure.key == key),
                "there is a threshold for {key}, which these results do not both have"
            );
        }
        if !thresholds.is_empty() {
            self.regressions.clone_from(&self.gaps);
        }
        for difference in &self.differences {
            let Difference { figure, change, .. } = difference;
            let worse_by = change.percent * if figure.more_is_better { -1.0 } else { 1.0 };
            let Some(limit) = allowed(thresholds, figure).filter(|limit| worse_by > *limit) else {
                continue;
            };
            let subject = format!("{} {}", figure.key, difference.point);
            let finding = format!(
                "{} is {worse_by:.1}% worse, and the threshold is {limit}%",
                subject.trim_end()
            );
            match difference.verdict {
                Verdict::WithinNoise => self.notes.push(format!(
                    "{finding}, but that is within the noise. More repeats would tell."
                )),
                _ => self.regressions.push(finding),
            }
        }
        Ok(())
    }
}
