//! A link's connection logs in again (KIP-368) on a thread of its own, so that the worker's other
//! clients wait neither for the broker nor for an issuer of tokens.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::link::Lost;
use crate::host::side::lock;
use crate::tools::client::Connection;

/// How an event loop hears of a connection.
#[derive(Clone)]
pub struct Watch {
    pub registry: Arc<Registry>,
    pub token: Token,
}

impl Watch {
    /// An event follows at once, since the connection has room to write.
    pub fn start(&self, connection: &mut Connection) -> io::Result<()> {
        let stream = connection.stream();
        stream.set_nonblocking(true)?;
        let interests = Interest::READABLE | Interest::WRITABLE;
        (self.registry).register(&mut SourceFd(&stream.as_raw_fd()), self.token, interests)
    }

    fn stop(&self, connection: &mut Connection) -> io::Result<()> {
        let stream = connection.stream();
        (self.registry).deregister(&mut SourceFd(&stream.as_raw_fd()))?;
        stream.set_nonblocking(false)
    }
}

/// After a failure too the connection is kept, because only an open one brings an event.
type Ended = (Connection, Result<()>);

pub struct Renewal(Arc<Mutex<Option<Ended>>>);

impl Renewal {
    pub fn begin(mut connection: Connection, watch: Watch) -> Result<Self> {
        watch.stop(&mut connection)?;
        let renewal = Self(Arc::default());
        let slot = Arc::downgrade(&renewal.0);
        let log_in = move || {
            let outcome = (connection.renew_login()).map_err(|error| match error.is_retriable() {
                true => anyhow::Error::from(Lost(error.to_string())),
                false => error.into(),
            });
            // A link that was given up has left its token to another.
            if let Some(slot) = slot.upgrade() {
                // The event must not come before the connection can be taken.
                let mut slot = lock(&slot);
                let watched = watch.start(&mut connection).map_err(Into::into);
                *slot = Some((connection, outcome.and(watched)));
            }
        };
        (std::thread::Builder::new().spawn(log_in)).context("cannot start a thread")?;
        Ok(renewal)
    }

    /// `None` while it is under way.
    pub fn finish(&self) -> Result<Option<Connection>> {
        let ended = lock(&self.0).take();
        (ended.map(|(connection, outcome)| outcome.map(|()| connection))).transpose()
    }
}
