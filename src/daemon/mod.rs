//! The broker's process: its signals, its share of the machine, systemd and the admin listener.

mod descriptors;
mod systemd;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_lite::future;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::SetOnce;

use crate::config::BrokerConfig;
use crate::host::side::ThisThread;
use crate::node::{Opened, Phase};
use crate::server::admin::Admin;
use crate::{host, logging};
pub use descriptors::share_out;

const LONGEST_PANIC_REPORT: Duration = Duration::from_secs(5);

/// Runs a broker until SIGTERM or SIGINT.
pub fn serve(mut config: BrokerConfig) -> Result<()> {
    stop_process_on_panic();
    crate::security::keep_new_files_private();
    let stop = watch_for_stop()?;
    let main = ThisThread::new()?;
    let cpus = choose_cpus(&config)?;
    let cores = cpus.len();
    let resources = share_out(cpus)?;
    let io = host::prepare_cores(&resources.cpus, config.io.0)?;
    let opened = Opened::new(&mut config, resources)?;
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
    let start = opened.start(&config, metadata?);
    let node = systemd::without_timeout("Opening the logs", || main.block_on(start))?;
    admin.watch(node.controller());
    main.block_on(node.serve(stopped(), |phase| match phase {
        Phase::Serving(shards) => {
            admin.serving(shards);
            tracing::info!("running on {io}");
            logging::begin_limiting();
            announce_ready(&config, cores);
            systemd::ready();
        }
        Phase::Stopping => {
            admin.stopping();
            systemd::stopping();
        }
    }))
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

pub fn choose_cpus(config: &BrokerConfig) -> Result<Vec<usize>> {
    let allowed = host::allowed_cpus();
    let cpus = config.cores.clone().unwrap_or_else(|| allowed.clone());
    ensure!(
        !cpus.is_empty(),
        "cannot tell which cores this process may use"
    );
    for cpu in &cpus {
        ensure!(
            allowed.contains(cpu),
            "core {cpu} is not available to this process; choose among {allowed:?} with --cores"
        );
    }
    Ok(cpus)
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
