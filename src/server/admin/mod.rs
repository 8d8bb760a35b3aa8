//! The admin listener: metrics, health and profiles over HTTP, on threads beside the cores.

mod balancing;
mod by_partition;
mod can_stop;
mod catalogue;
mod cores;
mod disk_stall;
mod exposition;
mod http;
mod in_sync;
mod lag;
mod partitions;
mod profiles;
mod recorder;
mod scrape;
mod scrub;
mod shares;

use std::net::IpAddr;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use hyper::StatusCode;
use prometheus_client::encoding::prometheus_text;

use super::acceptor::listen;
use super::{Authenticators, Server};
use crate::config::{ADMIN_LISTENER, Address, BrokerConfig};
use crate::controller::Controller;
use crate::host;
use crate::host::net::Port;
use crate::host::side::{self, lock};
use crate::metadata::Image;
use crate::shard::Shards;
use cores::Cores;
pub use http::MAX_CONNECTIONS;
use http::Response;
use profiles::{Audience, Profiles};

const DEFAULT_PORT: u16 = 9644;

pub struct Admin {
    /// With the thread that serves it.
    address: OnceLock<(String, side::Thread)>,
    /// Or what the node is doing instead of serving.
    cores: Mutex<Result<Arc<Cores>, &'static str>>,
    controller: OnceLock<Controller>,
    authenticators: OnceLock<Arc<Authenticators>>,
    profiles: Profiles,
    /// Its lock also keeps scrapes to one at a time.
    history: Mutex<scrape::History>,
}

impl Admin {
    /// Starts to listen, and puts the address in `config`, where clients can ask for it.
    pub fn start(config: &mut BrokerConfig) -> Result<Arc<Self>> {
        let admin = Arc::new(Self {
            address: OnceLock::new(),
            cores: Mutex::new(Err("recovering")),
            controller: OnceLock::new(),
            authenticators: OnceLock::new(),
            profiles: Profiles::new().context("cannot start the thread for profiles")?,
            history: Mutex::default(),
        });
        if let Some(listener) = bind(config)? {
            let address = listener.address()?.to_string();
            config.given.insert(ADMIN_LISTENER.into(), address.clone());
            let thread = side::Thread::start("admin").context("cannot start the admin thread")?;
            let routes = admin.clone();
            let routes = move |path: &str, query: &str| routes.respond(path, query);
            thread.spawn(http::serve(listener, Arc::new(routes)));
            admin.address.get_or_init(|| (address, thread));
        }
        Ok(admin)
    }

    pub fn watch(self: &Arc<Self>, server: &Server) {
        self.controller.get_or_init(|| server.controller.clone());
        (self.authenticators).get_or_init(|| server.authenticators.clone());
        server.admin.get_or_init(|| self.clone());
    }

    /// Starts the flight recorder, unless it is off.
    pub fn record(&self, image: &Image, shards: &Shards) -> Result<()> {
        if image.config().flight_recorder {
            let history = recorder::start(image.config(), &image.cluster_id, shards);
            let history = history.context("cannot start the flight recorder")?;
            self.profiles.history.get_or_init(|| history);
        }
        Ok(())
    }

    pub fn serving(&self, shards: &Shards) {
        // Not said earlier, so that a start that fails prints only its cause.
        if let Some((address, _)) = self.address.get() {
            tracing::info!("metrics, health and profiles are at http://{address}");
        }
        *lock(&self.cores) = Ok(Cores::new(shards.clone()));
    }

    pub fn stopping(&self) {
        *lock(&self.cores) = Err("stopping");
    }

    fn respond(&self, path: &str, query: &str) -> Response {
        let cores = lock(&self.cores).clone();
        let response = match (path, cores.as_deref().map_err(|phase| phase.to_string())) {
            // A broker that is restarted for a long recovery never finishes it.
            ("/healthz", Err(phase)) => Ok(Response::line(StatusCode::OK, &phase)),
            ("/readyz" | "/in-sync" | "/can-stop", Ok(_)) if self.is_cut_off() => {
                Err("the quorum does not answer".into())
            }
            ("/in-sync", cores) => cores
                .and_then(|cores| in_sync::check(cores, self.controller.get()))
                .map(|()| Response::line(StatusCode::OK, "ok")),
            ("/can-stop", cores) => cores
                .and_then(|_| can_stop::answer(self.controller.get().ok_or("recovering")?, query)),
            ("/healthz" | "/readyz", cores) => cores
                .and_then(Cores::ping)
                .map(|()| Response::line(StatusCode::OK, "ok")),
            ("/metrics", cores) => cores.and_then(|cores| self.metrics(cores)),
            ("/snapshot", cores) => {
                cores.and_then(|it| self.profiles.snapshot(it, Audience::Anyone))
            }
            ("/profile", cores) => cores.and_then(|cores| self.profiles.take(cores, query)),
            ("/history", cores) => {
                cores.and_then(|_| self.profiles.look_back(query, Audience::Anyone))
            }
            _ => Ok(Response::line(
                StatusCode::NOT_FOUND,
                "try /metrics, /healthz, /readyz or /profile?seconds=10",
            )),
        };
        response.unwrap_or_else(|reason| Response::line(StatusCode::SERVICE_UNAVAILABLE, &reason))
    }

    /// Such a node may have lost its partitions to others, and cannot tell clients where they are.
    fn is_cut_off(&self) -> bool {
        let controller = self.controller.get();
        controller.is_some_and(|controller| !controller.lease().is_good(host::now()))
    }

    fn metrics(&self, cores: &Cores) -> Result<Response, String> {
        let mut history = lock(&self.history);
        let controller = self.controller.get().ok_or("recovering")?;
        let authenticators = self.authenticators.get().ok_or("recovering")?;
        Ok(Response {
            status: StatusCode::OK,
            content_type: prometheus_text::CONTENT_TYPE,
            body: scrape::scrape(cores, controller, authenticators, &mut history)?,
        })
    }
}

fn bind(config: &BrokerConfig) -> Result<Option<Port>> {
    if config.given.contains_key(ADMIN_LISTENER) {
        let address = config.admin_listener.as_ref();
        return address.map(|asked| listen(asked, "--admin")).transpose();
    }
    let clients = &*config.listeners[0].bind.host;
    let is_loopback = clients.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let at_port = |port| {
        let host = if is_loopback { clients } else { "127.0.0.1" }.into();
        listen(&Address { host, port }, "--admin")
    };
    // Nobody asked for this port, so another broker that has it is no reason to stop.
    at_port(DEFAULT_PORT).or_else(|_| at_port(0)).map(Some)
}

#[test]
fn a_stopping_broker_is_healthy_but_not_ready() {
    let mut config = BrokerConfig::default();
    config.given.insert(ADMIN_LISTENER.into(), String::new());
    let admin = Admin::start(&mut config).unwrap();
    admin.stopping();
    let statuses = ["/healthz", "/readyz"].map(|path| admin.respond(path, "").status);
    assert_eq!(statuses, [StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE]);
}
