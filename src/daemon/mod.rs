//! The broker's process: its signals, its share of the machine, systemd and the admin listener.

mod descriptors;
mod machine;
mod sizing;
mod systemd;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_lite::future;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::SetOnce;

use crate::config::BrokerConfig;
use crate::host::side::ThisThread;
use crate::node::{Opened, Phase};
use crate::server::admin::Admin;
use crate::{host, logging};
pub use machine::Machine;
pub use sizing::{Cores, Sizing};

const LONGEST_PANIC_REPORT: Duration = Duration::from_secs(5);
/// Under a lower limit there is no room for memory that the allocator keeps for later.
const ROOMY_MEMORY_LIMIT: u64 = 1 << 30;
const MEMORY_PER_LOG_BYTE: u64 = 128;

/// Runs a broker until SIGTERM or SIGINT.
pub fn serve(mut config: BrokerConfig, on_ready: impl Fn()) -> Result<()> {
    stop_process_on_panic();
    crate::security::keep_new_files_private();
    let stop = watch_for_stop()?;
    let main = ThisThread::new()?;
    let (opened, cores, io) = open(&mut config)?;
    let admin = Admin::start(&mut config)?;
    let config = Arc::new(config);

    let stopped = async || *stop.wait().await;
    let read = future::or(async { Some(opened.metadata(&config).await) }, async {
        stopped().await;
        None
    });
    let status = match config.is_clustered() {
        true => "Waiting for the quorum",
        false => "Reading the metadata",
    };
    let Some(metadata) = systemd::without_timeout(status, || main.block_on(read)) else {
        return Ok(());
    };
    let metadata = metadata?;
    let (image, start) = (metadata.image(), opened.start(&config, metadata));
    let node = systemd::without_timeout("Opening the logs", || main.block_on(start))?;
    admin.watch(node.server());
    admin.record(&image, node.shards())?;
    drop(image);
    main.block_on(node.serve(stopped(), |phase| match phase {
        Phase::Serving(shards) => {
            admin.serving(shards);
            tracing::info!("running on {io}");
            logging::begin_limiting();
            announce_ready(&config, cores);
            systemd::ready();
            on_ready();
        }
        Phase::Stopping => {
            admin.stopping();
            systemd::stopping();
        }
    }))
}

/// Fits the settings and the process to the machine. Also gives the number of cores, and their host.
fn open(config: &mut BrokerConfig) -> Result<(Opened, usize, &'static host::Io)> {
    config.check_workable()?;
    let machine = Machine::examine(&config.data_dir);
    let mut sizing = Sizing::new(&machine, config);
    let Cores { cpus, are_pinned } = sizing.choose_cores()?;
    let resources = sizing.fit_to(cpus)?;
    let (notices, warnings, cores) = (sizing.notices, sizing.warnings, resources.cpus.len());
    if machine.memory() < ROOMY_MEMORY_LIMIT {
        host::keep_heap_small();
    }
    logging::limit_queue((machine.memory() / MEMORY_PER_LOG_BYTE) as usize);
    let io = host::prepare_cores(&resources.cpus, are_pinned, config.io.0)?;
    let opened = Opened::new(config, resources)?;
    notices.iter().for_each(|it| tracing::info!("{it}"));
    warnings.iter().for_each(|it| tracing::warn!("{it}"));
    Ok((opened, cores, io))
}

fn watch_for_stop() -> io::Result<Arc<SetOnce<()>>> {
    let stop = Arc::new(SetOnce::new());
    let (mut signals, signalled) = (Signals::new([SIGTERM, SIGINT])?, stop.clone());
    let watch = move || (signals.forever()).for_each(|_| signalled.set(()).unwrap_or(()));
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(watch)?;
    Ok(stop)
}

/// A panic would otherwise end one core only, and half a broker is worse than none.
fn stop_process_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // The report may block on standard error, which must not keep the process alive.
        let _ = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(LONGEST_PANIC_REPORT);
            std::process::abort();
        });
        logging::flush();
        report(panic);
        std::process::abort();
    }));
}

fn announce_ready(config: &BrokerConfig, cores: usize) {
    let addresses = Vec::from_iter(config.listeners.iter().map(|it| it.bind.to_string()));
    // Nobody may be reading, which is no reason to stop.
    let _ = writeln!(
        std::io::stdout(),
        "Skidway {} is ready on {} (node {}, {cores} core{}, data in {})",
        env!("CARGO_PKG_VERSION"),
        addresses.join(", "),
        config.node_id,
        if cores == 1 { "" } else { "s" },
        config.data_dir.display()
    );
}
