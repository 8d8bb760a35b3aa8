//! The parts of the page that are about many trials.

use std::fmt::{self, Formatter};

use super::{Report, escape, tables};
use crate::tools::loadgen::comparison::Comparison;
use crate::tools::loadgen::sweep::RATE;

/// A longer list is folded away.
const MOST_TRIALS_IN_SIGHT: usize = 20;

impl Report<'_> {
    /// What must not be missed further down: a failure, or the answer of a search.
    pub(super) fn findings(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (index, run) in self.runs.iter().enumerate() {
            let name = self.keyed_name(index);
            if let Some(failure) = run.results.failure() {
                let failure = escape(&failure);
                writeln!(out, r#"<p class="warning">{name} failed: {failure}.</p>"#)?;
            }
            if let Some(search) = &run.results.search {
                writeln!(out, "<p>{name}: <b>{}</b></p>", search.answer())?;
            }
        }
        Ok(())
    }

    pub(super) fn sweeps(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.sweep_charts.is_empty() {
            return Ok(());
        }
        writeln!(
            out,
            "<h2>Across the trials</h2><p>A line joins the medians, and each dot is a trial. A hollow \
             one did not sustain its rate, so a longer trial would show a higher latency.</p>"
        )?;
        writeln!(out, r#"<div class="cards">"#)?;
        (self.sweep_charts.iter()).try_for_each(|(_, drawing)| out.write_str(drawing))?;
        writeln!(out, "</div>")
    }

    fn repeated(&self) -> Vec<usize> {
        let has_many = |index: &usize| self.runs[*index].results.trials.len() > 1;
        (0..self.runs.len()).filter(has_many).collect()
    }

    pub(super) fn spreads(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (place, index) in self.repeated().into_iter().enumerate() {
            let table = self.runs[index].results.spread_table(|_| true);
            if place == 0 {
                writeln!(out, "<h2>The spread</h2><p>{}.</p>", table.title)?;
            }
            let name = self.keyed_name(index);
            writeln!(out, r#"<section class="card trials"><h3>{name}</h3>"#)?;
            tables::write(out, &table, true)?;
            writeln!(out, "</section>")?;
        }
        Ok(())
    }

    /// Of two results, or within a sweep. That a higher rate differs is no news.
    pub(super) fn comparison(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let comparison = match &self.runs[..] {
            [only] if !only.results.trials[0].settings.contains_key(RATE) => {
                Comparison::within(only.results).ok()
            }
            [first, second] => {
                Comparison::between(first.results, second.results)
                    .ok()
                    .map(|mut it| {
                        (it.baseline, it.candidate) = (first.name.clone(), second.name.clone());
                        it
                    })
            }
            _ => None,
        };
        let Some(comparison) = comparison else {
            return Ok(());
        };
        let table = comparison.table();
        writeln!(
            out,
            "<h2>The difference</h2><p>{} Figures are geometric means, and the range with noise is \
             a 95% confidence interval.</p>",
            escape(&table.title)
        )?;
        writeln!(out, r#"<section class="card trials difference">"#)?;
        tables::write(out, &table, true)?;
        for note in &comparison.notes {
            writeln!(out, "<p>{}</p>", escape(note))?;
        }
        writeln!(out, "</section>")
    }

    pub(super) fn every_trial(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (place, index) in self.repeated().into_iter().enumerate() {
            let (results, name) = (self.runs[index].results, self.keyed_name(index));
            let (table, count) = (results.trials_table(), results.trials.len());
            if place == 0 {
                writeln!(out, "<h2>Every trial</h2><p>{}.</p>", table.title)?;
            }
            let open = if count <= MOST_TRIALS_IN_SIGHT {
                " open"
            } else {
                ""
            };
            writeln!(
                out,
                r#"<details class="card trials"{open}><summary><b>{name}</b>, {count} trials</summary>"#
            )?;
            tables::write(out, &table, true)?;
            writeln!(out, "</details>")?;
        }
        Ok(())
    }
}
