//! The results of a run, for a terminal.

use std::fmt;

use super::breakdown;
use super::outcome::{Latency, Outcome};
use super::search::bounds;
use super::units::{count, figure};

/// Text from a file or a broker, with nothing left in it that a terminal or XML would act on.
pub fn printable(text: &str) -> String {
    let is_hidden =
        |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}');
    text.replace(is_hidden, "\u{fffd}")
}

impl Outcome {
    /// What a reader must know to trust the figures, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(search) = &self.search {
            notes.push(search.answer());
            let (held, missed) = bounds(&search.trials);
            notes.extend([held, missed].into_iter().flatten().map(|tally| {
                let (rate, trials) = (figure(tally.rate), tally.held + tally.missed);
                format!(
                    "{rate} records/s held in {} of {trials} trials.",
                    tally.held
                )
            }));
        }
        notes.extend(self.notes_on_the_course());
        if self.unsent_records > 0 {
            notes.push(format!(
                "The rate was not sustained: {} records were never sent, so latencies are lower bounds.",
                count(self.unsent_records)
            ));
        }
        notes.push(match &self.generator.limit {
            Some(reason) => format!("The generator was the limit: {reason}."),
            None => format!(
                "The generator was busy {:.0}% of the time.",
                self.generator.busy_share * 100.0
            ),
        });
        notes
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, label) = (printable(&self.workload.name), printable(&self.label));
        writeln!(
            out,
            "Workload {name} on {label}, measured for {} s",
            figure(self.seconds)
        )?;
        writeln!(out, "{}\n", printable(&self.workload.to_string()))?;

        write_row(out, "Throughput", ["records/s", "batches/s", "MiB/s"])?;
        let produced =
            Some(self.produced).filter(|produced| produced.records > 0 || self.consumed.is_none());
        for (name, throughput) in [("  produced", produced), ("  consumed", self.consumed)] {
            if let Some(rates) = throughput {
                let cells = [
                    rates.records_per_second,
                    rates.batches_per_second,
                    rates.mib_per_second,
                ];
                write_row(out, name, cells.map(figure))?;
            }
        }
        if self.latencies().next().is_some() {
            writeln!(out)?;
            write_row(out, "Latency, ms", Latency::COLUMNS)?;
        }
        for (name, latency) in self.latencies() {
            write_row(out, &format!("  {name}"), latency.columns().map(figure))?;
        }
        for (name, latency) in self.coordination_latencies() {
            write_row(out, &format!("  {name}"), latency.columns().map(figure))?;
        }
        for profile in &self.broker_profiles {
            write!(out, "\n{}", breakdown::text(profile))?;
        }
        if let Some(search) = &self.search {
            writeln!(out)?;
            write_row(out, "Search", ["records/s", "p99, ms"])?;
            for trial in &search.trials {
                let verdict = if trial.held { "  held" } else { "  missed" };
                write_row(
                    out,
                    verdict,
                    [trial.records_per_second, trial.p99].map(figure),
                )?;
            }
        }
        writeln!(out)?;
        self.notes()
            .iter()
            .try_for_each(|note| writeln!(out, "{note}"))
    }
}

fn write_row(
    out: &mut fmt::Formatter<'_>,
    name: &str,
    cells: impl IntoIterator<Item: fmt::Display>,
) -> fmt::Result {
    write!(out, "{name:<13}")?;
    cells
        .into_iter()
        .try_for_each(|cell| write!(out, " {cell:>10}"))?;
    writeln!(out)
}
