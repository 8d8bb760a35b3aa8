//! The broker's own log lines: rate-limited, escaped, and written by a thread that nobody waits for.

mod limiter;
mod queue;

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::config::LogFormat;
use crate::terminal::escape;
use limiter::Limiter;
use queue::Queue;

/// Room for a line about each file of a large broker's recovery.
const QUEUE_BYTES: usize = 32 << 20;
const LOOK_FOR_DROPS_EVERY: Duration = Duration::from_secs(1);
/// These modules name a damaged, rebuilt or moved file once, or count dropped lines.
const NEVER_LIMITED: [&str; 5] = [
    "skidway::storage::directory",
    "skidway::storage::lifecycle",
    "skidway::storage::recovery",
    "skidway::storage::lookup",
    module_path!(),
];

static QUEUE: LazyLock<Queue> = LazyLock::new(|| Queue::new(QUEUE_BYTES));
static LIMITER: LazyLock<Limiter> = LazyLock::new(Limiter::default);

/// Lets the lines that wait for standard error take no more than `bytes`.
pub fn limit_queue(bytes: usize) {
    QUEUE.resize(bytes.min(QUEUE_BYTES));
}

/// Sends `tracing`'s events to standard error. None is limited before [`begin_limiting`].
pub fn start(format: LogFormat) -> io::Result<()> {
    let logger = tracing_subscriber::fmt()
        .with_writer(|| EscapedLine)
        .with_target(false)
        // Reporting a failed write to stderr, on stderr, would panic.
        .log_internal_errors(false);
    // It reports every lost heartbeat; the quorum's own lines say what matters.
    let targets = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("openraft", LevelFilter::OFF);
    match format {
        LogFormat::Text => logger.finish().with(RateLimit).with(targets).init(),
        LogFormat::Json => {
            let logger = logger.json().flatten_event(true);
            logger.finish().with(RateLimit).with(targets).init();
        }
    }
    let write_lines = || {
        loop {
            QUEUE.write_next(&mut io::stderr(), LOOK_FOR_DROPS_EVERY);
            report_drops(Instant::now());
        }
    };
    let thread = std::thread::Builder::new().name("log".into());
    thread.spawn(write_lines).map(drop)
}

/// Ends start-up, in which every line matters and no client can cause one.
pub fn begin_limiting() {
    flush();
    LIMITER.begin();
}

/// Waits until every line so far is written, or standard error stops taking them.
pub fn flush() {
    report_drops(Instant::now() + limiter::WINDOW);
    QUEUE.wait_until_written();
}

fn report_drops(now: Instant) {
    for ((file, line), dropped) in LIMITER.take_dropped(now) {
        tracing::warn!(dropped, source = %format_args!("{file}:{line}"), "too many lines of one kind");
    }
    if let dropped @ 1.. = QUEUE.take_lost() {
        tracing::warn!(dropped, "standard error was blocked or full");
    }
}

struct RateLimit;

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let about = event.metadata();
        let site = (about.file().unwrap_or("?"), about.line().unwrap_or(0));
        let is_in = |module| about.target().starts_with(module);
        NEVER_LIMITED.into_iter().any(is_in) || LIMITER.admit(site, Instant::now())
    }
}

/// The formatter hands over each event whole, so any line end but the last came from its text.
struct EscapedLine;

impl Write for EscapedLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        QUEUE.push(escape(event.strip_suffix(b"\n").unwrap_or(event)) + "\n");
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn the_modules_that_are_never_limited_follow_their_lines() {
    for (module, line) in [
        ("storage/directory.rs", "belongs to another topic"),
        ("storage/lifecycle.rs", "is offline"),
        ("storage/recovery/mod.rs", "rebuilt from the log"),
        ("storage/lookup.rs", "tracing::"),
    ] {
        let path = format!("{}/src/{module}", env!("CARGO_MANIFEST_DIR"));
        assert!(std::fs::read_to_string(path).unwrap().contains(line));
        let target = format!("skidway::{}", module.replace('/', "::"));
        assert!(NEVER_LIMITED.iter().any(|it| target.starts_with(it)));
    }
}
