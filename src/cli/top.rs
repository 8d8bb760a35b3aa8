//! `skidway top`: the brokers' profile, drawn again and again.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::style::{Attribute, Print};
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::profile::{BrokerArguments, answered};
use crate::tools::loadgen::{Span, printable};
use crate::tools::profile::{self, Node, Report, Seen, View};

const LEAST_INTERVAL: Duration = Duration::from_millis(100);
/// A screen is drawn without the nodes that take longer to answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long a spike stays on the screen.
const SPIKE_SHOWN: Duration = Duration::from_secs(60);
const SIGNAL_CHECK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
/// `q`, Ctrl-C and Ctrl-D.
const QUIT_KEYS: &[u8] = b"qQ\x03\x04";
const VIEW_KEYS: [(u8, Option<View>); 5] = [
    (b'a', None),
    (b'c', Some(View::Client)),
    (b'u', Some(View::User)),
    (b't', Some(View::Topic)),
    (b'p', Some(View::Partition)),
];

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    brokers: BrokerArguments,
    /// The time that each screen covers
    #[arg(long, value_name = "TIME", default_value = "1s")]
    interval: Span,
    /// Begin with only this breakdown
    #[arg(long, value_name = "WHAT")]
    by: Option<View>,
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
    let (mut nodes, notes) = arguments.brokers.nodes()?;
    answered(profile::on_each(&mut nodes, Node::begin), &mut Vec::new())?;
    let mut watchers = Vec::from_iter(nodes.into_iter().map(Watcher::start));
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let screen = Screen::enter()?;
    screen.draw("Measuring")?;
    let (mut view, mut report) = (arguments.by, Err("Measuring".to_owned()));
    let mut due = Instant::now() + interval;
    loop {
        match wait_for_key(due, &stop)? {
            Some(key) if QUIT_KEYS.contains(&key) => return Ok(()),
            Some(key) => {
                view = VIEW_KEYS
                    .iter()
                    .find(|it| it.0 == key)
                    .map_or(view, |it| it.1)
            }
            None => {
                due = Instant::now() + interval;
                report = look(&mut watchers, notes.clone()).map_err(|error| {
                    let lines = format!("{error:#}").replace(": ", ":\n  ");
                    lines.replace(", ", ",\n  ") + "\n\nTrying again"
                });
            }
        }
        match &report {
            Ok(report) => screen.draw(&profile::text(report, view, true))?,
            Err(text) => screen.draw(text)?,
        }
    }
}

fn look(watchers: &mut [Watcher], mut notes: Vec<String>) -> Result<Report> {
    watchers.iter_mut().for_each(Watcher::ask);
    let deadline = Instant::now() + PATIENCE;
    let outcomes = watchers.iter_mut().map(|it| it.answer(deadline));
    let seen = answered(outcomes.collect(), &mut notes)?;
    Ok(Report::of(&seen, notes, SPIKE_SHOWN, None))
}

/// Asks one node on a thread of its own, so that one which hangs does not stop the screen.
struct Watcher {
    name: String,
    questions: mpsc::Sender<()>,
    answers: mpsc::Receiver<Result<Seen>>,
    is_asking: bool,
}

impl Watcher {
    fn start(mut node: Node) -> Self {
        let name = node
            .id
            .map_or("the broker".into(), |id| format!("node {id}"));
        let ((questions, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            (asked.iter()).for_each(|()| drop(answer.send(node.ask(Node::glance))));
        });
        Self {
            name,
            questions,
            answers,
            is_asking: false,
        }
    }

    fn ask(&mut self) {
        if !std::mem::replace(&mut self.is_asking, true) {
            let _ = self.questions.send(());
        }
    }

    fn answer(&mut self, deadline: Instant) -> Result<Seen> {
        let answer =
            (self.answers).recv_timeout(deadline.saturating_duration_since(Instant::now()));
        self.is_asking = answer.is_err();
        answer.unwrap_or_else(|_| bail!("{} does not answer", self.name))
    }
}

/// The next key, or `None` at `due`. A signal or the end of the input counts as `q`. crossterm's own
/// reader of keys never returns once the terminal has gone.
fn wait_for_key(due: Instant, stop: &AtomicBool) -> io::Result<Option<u8>> {
    let stdin = io::stdin();
    while !stop.load(Relaxed) {
        match poll(
            &mut [PollFd::new(&stdin, PollFlags::IN)],
            Some(&SIGNAL_CHECK),
        ) {
            Ok(0) | Err(rustix::io::Errno::INTR) if due <= Instant::now() => return Ok(None),
            Ok(0) | Err(rustix::io::Errno::INTR) => continue,
            ready => ready?,
        };
        let mut key = [b'q'];
        rustix::io::read(&stdin, &mut key)?;
        return Ok(Some(key[0]));
    }
    Ok(Some(b'q'))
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
            hidden => format!("; {hidden} more lines"),
        };
        let footer = format!(
            "{} q quits; a all, c clients, u users, t topics, p partitions{more} {plain}",
            Attribute::Reverse
        );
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
