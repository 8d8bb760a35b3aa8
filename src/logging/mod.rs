//! The broker's own log lines: rate-limited, escaped, and written by a thread that nobody waits for.

mod levels;
mod limiter;
mod queue;

use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

use crate::config::LogFormat;
use crate::host::side::lock;
use crate::terminal::escape;
pub use levels::{LevelError, Levels};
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
static LEVELS: Mutex<Levels> = Mutex::new(Levels::new());
static FILTER: OnceLock<Filter> = OnceLock::new();

type Filter = reload::Handle<Targets, Registry>;

/// Lets the lines that wait for standard error take no more than `bytes`.
pub fn limit_queue(bytes: usize) {
    QUEUE.resize(bytes.min(QUEUE_BYTES));
}

/// Sends `tracing`'s events to standard error. None is limited before [`begin_limiting`].
pub fn start(format: LogFormat) -> io::Result<()> {
    let (subscriber, filter) = subscriber(format);
    subscriber.init();
    let _ = FILTER.set(filter);
    let write_lines = || {
        loop {
            QUEUE.write_next(&mut io::stderr(), LOOK_FOR_DROPS_EVERY);
            report_drops(Instant::now());
        }
    };
    let thread = std::thread::Builder::new().name("log".into());
    thread.spawn(write_lines).map(drop)
}

/// The filter is innermost, so that its finest level becomes the process's. A line that is finer
/// then costs one comparison.
fn subscriber(format: LogFormat) -> (Box<dyn Subscriber + Send + Sync>, Filter) {
    let (filter, handle) = reload::Layer::new(Levels::new().filter());
    let filtered = tracing_subscriber::registry().with(filter).with(RateLimit);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| EscapedLine)
        .with_target(false)
        // Reporting a failed write to stderr, on stderr, would panic.
        .log_internal_errors(false);
    let subscriber: Box<dyn Subscriber + Send + Sync> = match format {
        LogFormat::Text => Box::new(filtered.with(lines)),
        LogFormat::Json => Box::new(filtered.with(lines.json().flatten_event(true))),
    };
    (subscriber, handle)
}

pub fn levels() -> Levels {
    lock(&LEVELS).clone()
}

/// Makes all the changes or none. They last until the process ends.
pub fn set_levels(changes: &[(&str, Option<&str>)], validate_only: bool) -> Result<(), LevelError> {
    let mut current = lock(&LEVELS);
    let mut levels = current.clone();
    (changes.iter()).try_for_each(|(logger, level)| levels.set(logger, *level))?;
    if validate_only {
        return Ok(());
    }
    if let Some(filter) = FILTER.get() {
        // It fails only once the subscriber is gone.
        let _ = filter.reload(levels.filter());
    }
    *current = levels;
    for (logger, level) in changes {
        let level = level.unwrap_or("its parent's");
        tracing::info!("the level of logger {logger} is now {level}");
    }
    Ok(())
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

#[test]
fn lines_below_info_are_ruled_out_before_any_filter_is_asked() {
    for format in [LogFormat::Text, LogFormat::Json] {
        let finest = subscriber(format).0.max_level_hint();
        assert_eq!(finest, Some(tracing::Level::INFO.into()));
    }
}
