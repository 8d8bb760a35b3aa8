//! Listeners, connections, request handlers and the admin routes.

mod acceptor;
mod access;
pub mod admin;
mod authenticators;
mod connection;
mod context;
mod dispatch;
mod handlers;
mod lag;
mod pipeline;
pub mod preflight;
mod reconfiguration;

pub use acceptor::{Acceptor, listen};
pub use authenticators::Authenticators;
pub use connection::registry::OpenConnection;
use context::Context;
pub use handlers::skidway_admin;
pub use reconfiguration::Reconfiguration;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use crate::controller::Controller;
use crate::replication::Throttle;

/// What the connections of every core share.
pub struct Server {
    pub controller: Controller,
    authenticators: Arc<Authenticators>,
    reconfiguration: Reconfiguration,
    connections: Arc<connection::registry::Registry>,
    leader_throttle: Throttle,
    quota_usage: crate::quota::Usage,
    share_sessions: AtomicUsize,
    /// A simulated node has none.
    admin: OnceLock<Arc<admin::Admin>>,
}

impl Server {
    pub fn new(controller: Controller, reconfiguration: Reconfiguration) -> Arc<Self> {
        Arc::new(Self {
            controller,
            authenticators: reconfiguration.authenticators.clone(),
            reconfiguration,
            connections: Arc::default(),
            leader_throttle: Throttle::default(),
            quota_usage: Default::default(),
            share_sessions: 0.into(),
            admin: OnceLock::new(),
        })
    }
}
