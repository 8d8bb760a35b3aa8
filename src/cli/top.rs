//! `skidway top`: a broker's profile, drawn again and again.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::style::{Attribute, Print};
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::profile::BrokerArguments;
use crate::metrics::Profile;
use crate::tools::loadgen::{Span, breakdown, printable};

const LEAST_INTERVAL: Duration = Duration::from_millis(100);
const SIGNAL_CHECK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
/// `q`, Ctrl-C and Ctrl-D.
const QUIT_KEYS: &[u8] = b"qQ\x03\x04";

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    broker: BrokerArguments,
    /// The time that each screen covers
    #[arg(long, value_name = "TIME", default_value = "1s")]
    interval: Span,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let interval = arguments.interval.0;
    ensure!(
        interval >= LEAST_INTERVAL,
        "--interval must be 100ms or more"
    );
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "top needs a terminal; `skidway profile` prints the same once"
    );
    let client = arguments.broker.client()?;
    let mut earlier = client.snapshot()?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let screen = Screen::enter()?;
    screen.draw("Measuring")?;
    while !wants_to_quit(interval, &stop)? {
        let profile = client.snapshot().and_then(|later| {
            let earlier = std::mem::replace(&mut earlier, later.clone());
            Ok(Profile::between(&earlier, &later)?)
        });
        screen.draw(&match profile {
            Ok(profile) => breakdown::text(&profile),
            Err(error) => {
                format!("{error:#}")
                    .replace(": ", ":\n  ")
                    .replace(", ", ",\n  ")
                    + "\n\nTrying again"
            }
        })?;
    }
    Ok(())
}

/// Waits for `interval`, unless a key or a signal says to stop. crossterm's own reader of keys
/// never returns once the terminal has gone.
fn wants_to_quit(interval: Duration, stop: &AtomicBool) -> io::Result<bool> {
    let (stdin, began) = (io::stdin(), Instant::now());
    while began.elapsed() < interval && !stop.load(Relaxed) {
        let mut keys = [0; 64];
        match poll(
            &mut [PollFd::new(&stdin, PollFlags::IN)],
            Some(&SIGNAL_CHECK),
        ) {
            Ok(0) | Err(rustix::io::Errno::INTR) => continue,
            ready => ready?,
        };
        let count = rustix::io::read(&stdin, &mut keys)?;
        if count == 0 || keys[..count].iter().any(|key| QUIT_KEYS.contains(key)) {
            return Ok(true);
        }
    }
    Ok(stop.load(Relaxed))
}

/// Puts the terminal back as it was when dropped.
struct Screen;

impl Screen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), EnterAlternateScreen, Hide, DisableLineWrap)?;
        Ok(screen)
    }

    fn draw(&self, text: &str) -> io::Result<()> {
        let (rows, columns) = match terminal::window_size()? {
            size if size.rows > 0 && size.columns > 0 => (size.rows, size.columns),
            _ => (24, 80),
        };
        let (room, columns) = (usize::from(rows) - 1, usize::from(columns));
        let mut frame = Vec::new();
        queue!(frame, MoveTo(0, 0))?;
        let plain = Attribute::Reset;
        for line in text.lines().take(room) {
            let weight = if line.starts_with(' ') {
                plain
            } else {
                Attribute::Bold
            };
            let line = format!("{weight}{:.columns$}{plain}\r\n", printable(line));
            queue!(frame, Clear(ClearType::UntilNewLine), Print(line))?;
        }
        let more = match text.lines().count().saturating_sub(room) {
            0 => String::new(),
            hidden => format!("; {hidden} more lines need a taller window"),
        };
        let footer = format!("{} q quits{more} {plain}", Attribute::Reverse);
        queue!(
            frame,
            Clear(ClearType::FromCursorDown),
            MoveTo(0, rows - 1),
            Print(footer)
        )?;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&frame)?;
        stdout.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // The terminal may have gone.
        let _ = execute!(io::stdout(), EnableLineWrap, Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
