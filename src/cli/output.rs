//! Printing text that came from a broker or a file.

use std::fmt;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use comfy_table::presets::NOTHING;
use comfy_table::{ColumnConstraint, Table, Width};

use crate::terminal::escape;

/// Standard output. On a terminal, nothing that passes through can move the cursor or change
/// the window; into a pipe or a file, every byte passes unchanged.
pub struct Output {
    writer: BufWriter<StdoutLock<'static>>,
    terminal: bool,
    /// The command acts after printing, so a closed pipe has stopped it, and is an error.
    pub is_a_plan: bool,
}

/// Runs a command. A reader that has seen enough, such as `head`, is not an error.
pub fn run(command: impl FnOnce(&mut Output) -> anyhow::Result<()>) -> anyhow::Result<ExitCode> {
    let stdout = io::stdout();
    let mut output = Output {
        terminal: stdout.is_terminal(),
        is_a_plan: false,
        writer: BufWriter::with_capacity(64 << 10, stdout.lock()),
    };
    let result = command(&mut output);
    let flushed = output.flush();
    match result.and_then(|()| Ok(flushed?)) {
        Err(error)
            if output.is_a_plan
                || !error.downcast_ref().is_some_and(WriteError::is_closed_pipe) =>
        {
            let mut message = escape(format!("{error:#}").as_bytes());
            message.extend(super::advice::next_step(&error).map(|step| format!("\n{step}")));
            Err(anyhow::Error::msg(message))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Writes a line to standard error.
pub fn notice(message: impl fmt::Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", escape(message.to_string().as_bytes()));
}

/// Asks before something is destroyed, once the plan for it has been printed.
pub fn confirm(question: impl fmt::Display, output: &mut Output) -> anyhow::Result<()> {
    output.is_a_plan = true;
    output.flush()?;
    notice(format_args!("{question} (y/n)"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(
        ["y", "yes"].contains(&&*answer.trim().to_ascii_lowercase()),
        "nothing has changed; answer y, or give --force"
    );
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output: {0}")]
pub struct WriteError(io::Error);

impl WriteError {
    fn is_closed_pipe(&self) -> bool {
        self.0.kind() == io::ErrorKind::BrokenPipe
    }
}

pub type Written = Result<(), WriteError>;

impl Output {
    pub fn bytes(&mut self, bytes: &[u8]) -> Written {
        if self.terminal {
            self.writer.write_all(escape(bytes).as_bytes())
        } else {
            self.writer.write_all(bytes)
        }
        .map_err(WriteError)
    }

    pub fn text(&mut self, text: impl fmt::Display) -> Written {
        self.bytes(text.to_string().as_bytes())
    }

    pub fn end_line(&mut self) -> Written {
        self.writer.write_all(b"\n").map_err(WriteError)
    }

    /// Text that the user chose, whose line ends stay line ends on a terminal.
    pub fn separator(&mut self, text: &str) -> Written {
        for (index, part) in text.split('\n').enumerate() {
            if index > 0 {
                self.end_line()?;
            }
            self.bytes(part.as_bytes())?;
        }
        Ok(())
    }

    pub fn line(&mut self, text: impl fmt::Display) -> Written {
        self.text(text)?;
        self.end_line()
    }

    /// All that a command prints with `--json`.
    pub fn json(&mut self, value: &impl serde::Serialize) -> anyhow::Result<()> {
        self.separator(&serde_json::to_string_pretty(value)?)?;
        Ok(self.end_line()?)
    }

    /// One of a stream of values.
    pub fn json_line(&mut self, value: &impl serde::Serialize) -> anyhow::Result<()> {
        self.bytes(&serde_json::to_vec(value)?)?;
        Ok(self.end_line()?)
    }

    pub fn flush(&mut self) -> Written {
        self.writer.flush().map_err(WriteError)
    }

    /// Left-aligned columns, each with a title and a least width, as Kafka's tools print them.
    pub fn table(&mut self, columns: &[(&str, u16)], rows: &[Vec<String>]) -> Written {
        let mut table = Table::new();
        table.load_style(NOTHING);
        table.add_row(columns.iter().map(|column| column.0));
        for row in rows {
            table.add_row(row.iter().map(|cell| escape(cell.as_bytes())));
        }
        for (column, &(_, least)) in table.column_iter_mut().zip(columns) {
            let least = ColumnConstraint::LowerBoundary(Width::Fixed(least + 1));
            column.set_padding((0, 1)).set_constraint(least);
        }
        table
            .lines()
            .try_for_each(|line| self.line(line.trim_end()))
    }
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// A table's cell, with a dash for nothing.
pub fn cell(value: Option<impl ToString>) -> String {
    let text = value.map(|value| value.to_string());
    text.filter(|text| !text.is_empty()).unwrap_or("-".into())
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
