//! Many trials as tables and sentences, for the terminal and for the report.

use std::fmt;

use super::breakdown::Table;
use super::figures::{FIGURES, Figure};
use super::results::{Repeats, Results};
use super::sweep::describe;
use super::table::printable;
use super::units::{count, figure};

impl Results {
    /// Of the figures that `is_wanted`, those that some trial has.
    fn figures(&self, is_wanted: fn(&Figure) -> bool) -> Vec<&'static Figure> {
        let is_there = |of: &Figure| self.trials.iter().any(|it| (of.of)(&it.outcome).is_some());
        (FIGURES.iter().filter(|it| is_wanted(it) && is_there(it))).collect()
    }

    pub fn spread_table(&self, is_wanted: fn(&Figure) -> bool) -> Table {
        let (figures, points) = (self.figures(is_wanted), self.points());
        let rows = points.iter().map(|point| {
            let settings = match point.settings.is_empty() {
                true => "as given".to_owned(),
                false => describe(point.settings),
            };
            let spreads = figures.iter().map(|figure| point.spread(figure));
            let spreads = spreads.map(|it| it.map(|it| it.to_string()).unwrap_or_default());
            row(
                [settings, point.trials.len().to_string()],
                spreads,
                doubts(point),
            )
        });
        let title = "The median of the trials, with the lowest and the highest";
        table(title, ["Settings", "trials"], &figures, rows)
    }

    pub fn trials_table(&self) -> Table {
        let figures = self.figures(|_| true);
        let rows = self.trials.iter().enumerate().map(|(index, trial)| {
            let name = format!("{}. {}", index + 1, describe(&trial.settings));
            let values = figures.iter().map(|it| (it.of)(&trial.outcome));
            let values = values.map(|it| it.map(figure).unwrap_or_default());
            row(
                [name, trial.round.to_string()],
                values,
                doubts(&trial.into()),
            )
        });
        table(
            "In the order in which they ran",
            ["Trial", "round"],
            &figures,
            rows,
        )
    }

    /// What a reader must know to trust the figures, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.is_sweep() {
            let settings = describe(&self.shown().settings);
            notes.push(format!("The workload is shown as it was with {settings}."));
        }
        if !self.is_sweep() {
            if self.trials.len() > 1 {
                let shown = self.shown();
                let number = self.trials.iter().position(|it| std::ptr::eq(it, shown));
                let (number, all) = (number.unwrap_or(0) + 1, self.trials.len());
                notes.push(format!("Trial {number} of {all} is shown in full."));
            }
            notes.extend(self.shown_outcome().notes());
        } else if self.failure().is_none() {
            notes.extend(self.shown().outcome.workload.not_honoured.iter().cloned());
            let checks = self.trials.iter().map(|it| it.outcome.check);
            notes.push(match checks.collect::<Option<Vec<_>>>() {
                Some(checks) if checks.iter().any(|it| it.resent_records > 0) => format!(
                    "Check passed in all {} trials. Retries without idempotence stored some records twice or late.",
                    checks.len()
                ),
                Some(checks) => format!(
                    "Check passed in all {} trials: {} records read, {}.",
                    checks.len(),
                    count(
                        checks
                            .iter()
                            .fold(0, |sum, it| it.records_read.saturating_add(sum))
                    ),
                    self.shown().outcome.promise()
                ),
                None => "Not all records were checked.".to_owned(),
            });
        }
        if self.is_sweep() || self.shown().outcome.failure().is_none() {
            let failure = self.failure();
            notes.extend(failure.map(|cause| format!("The trials ended early: {cause}.")));
        }
        notes
    }
}

fn row(first: [String; 2], cells: impl Iterator<Item = String>, last: String) -> Vec<String> {
    first.into_iter().chain(cells).chain([last]).collect()
}

fn table(
    title: &str,
    first: [&str; 2],
    figures: &[&Figure],
    rows: impl Iterator<Item = Vec<String>>,
) -> Table {
    let headings = figures.iter().map(|it| it.heading());
    let headings = row(first.map(String::from), headings, String::new());
    Table {
        title: title.into(),
        rows: [headings].into_iter().chain(rows).collect(),
        numbers: 1..figures.len() + 2,
    }
}

/// Whatever should make a reader doubt the figures.
pub fn doubts(point: &Repeats) -> String {
    let doubts = [
        (point.count(|it| it.failure().is_some()), "failed"),
        (point.count(|it| !it.outages.is_empty()), "had an outage"),
        (point.not_sustained(), "rate not sustained"),
        (point.generator_was_limit(), "limited by the generator"),
    ];
    let said = doubts
        .into_iter()
        .filter_map(|(trials, doubt)| match trials {
            0 => None,
            _ if trials == point.trials.len() => Some(doubt.to_owned()),
            _ => Some(format!("{doubt} in {trials}")),
        });
    Vec::from_iter(said).join(", ")
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = self.shown_outcome();
        if self.is_sweep() {
            let (name, label) = (printable(&outcome.workload.name), printable(&outcome.label));
            writeln!(
                out,
                "Workload {name} on {label}, in {} trials",
                self.trials.len()
            )?;
            writeln!(out, "{}\n", printable(&outcome.workload.to_string()))?;
        } else {
            write!(out, "{outcome}")?;
        }
        if self.trials.len() > 1 && self.search.is_none() {
            let table = self.spread_table(|it| it.is_main || it.key == "publish_p50");
            writeln!(
                out,
                "{}{}",
                if self.is_sweep() { "" } else { "\n" },
                table.text()
            )?;
        }
        let said = if self.is_sweep() {
            Vec::new()
        } else {
            outcome.notes()
        };
        let notes = self.notes().into_iter().filter(|it| !said.contains(it));
        let brokers = self.setup.iter().flat_map(|it| &it.brokers);
        (notes.chain(brokers.map(ToString::to_string)))
            .try_for_each(|note| writeln!(out, "{}", printable(&note)))
    }
}
