//! The tables that a terminal shows too, as HTML.

use std::fmt::{self, Formatter};

use super::escape;
use crate::tools::loadgen::breakdown::Table;

/// Remarks in the last column are repeated beneath the first, which scrolling cannot hide. The
/// style sheet chooses which to show.
pub fn write(out: &mut Formatter<'_>, table: &Table, has_remarks: bool) -> fmt::Result {
    writeln!(out, r#"<div class="scrolls"><table>"#)?;
    for (index, row) in table.rows.iter().enumerate() {
        let (before, tag, after) = match index {
            0 => ("<thead>", "th", "</thead>"),
            _ => ("", "td", ""),
        };
        write!(out, "{before}<tr>")?;
        if let [heading] = &row[..] {
            let (columns, heading) = (table.rows[0].len(), escape(heading));
            writeln!(
                out,
                r#"<th class="group" colspan="{columns}">{heading}</th></tr>"#
            )?;
            continue;
        }
        for (column, cell) in row.iter().enumerate() {
            let cell = escape(cell);
            // A spread goes beneath its median, and a unit beneath its heading.
            let lines = match index {
                0 => cell.split_once(", "),
                _ => cell.strip_suffix(')').and_then(|it| it.split_once(" (")),
            };
            match lines {
                _ if !table.numbers.contains(&column) => {
                    write!(out, r#"<{tag} class="words">{cell}"#)
                }
                Some((first, second)) => write!(out, "<{tag}>{first}<br><small>{second}</small>"),
                None => write!(out, "<{tag}>{cell}"),
            }?;
            if let Some(remark) = row.last().filter(|_| has_remarks && column == 0) {
                write!(out, r#"<small class="remark">{}</small>"#, escape(remark))?;
            }
            write!(out, "</{tag}>")?;
        }
        writeln!(out, "</tr>{after}")?;
    }
    writeln!(out, "</table></div>")
}
