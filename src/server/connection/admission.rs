//! A connection before it is authenticated. None of its requests reaches a handler.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_lite::FutureExt;
use rustls::ServerConnection;

use super::Accepted;
use super::certificate::ShownCertificate;
use super::exchange::SaslServer;
use super::login::Login;
use super::quotas::ConnectionSlot;
use super::session::Session;
use crate::host::ByteStream;
use crate::host::{self, Socket};
use crate::security::secret::NodeLogin;
use crate::security::tls::Transport;
use crate::server::Server;
use crate::shard::Shard;

const ANONYMOUS: &str = "ANONYMOUS";
const LONGEST_HOLD: Duration = Duration::from_secs(1);

pub struct Admitted {
    pub socket: Transport,
    pub user: String,
    pub certificate: Option<ShownCertificate>,
    pub session: Option<Session>,
    pub node_login: NodeLogin,
    pub address: SocketAddr,
    pub listener: usize,
    pub slot: ConnectionSlot,
    pub server: Arc<Server>,
    /// By its address's quota.
    pub was_held: bool,
}

/// A connection beyond its address's quota waits for its turn, or is closed if that is far off.
pub fn start(shard: Rc<Shard>, accepted: Accepted) {
    let rule = shard.image().quotas.of_address(accepted.address.ip());
    let Some(rule) = rule.filter(|_| !accepted.slot.is_for_nodes()) else {
        return admit(shard, accepted, false);
    };
    let now = host::now();
    let (bucket, _) = (accepted.server.quota_usage).bucket(&rule, &shard.config, now);
    let turn = bucket.try_charge(1.0, LONGEST_HOLD, now);
    let hold = turn.unwrap_or(LONGEST_HOLD);
    if hold.is_zero() {
        return admit(shard, accepted, false);
    }
    shard.throttled.note(rule.kind, hold);
    host::spawn(async move {
        host::sleep(hold).await;
        match turn {
            Some(_) => admit(shard, accepted, true),
            None => tracing::warn!(
                "refused the connection from {}: its connection_creation_rate is {}",
                accepted.address,
                rule.rate
            ),
        }
    });
}

fn admit(shard: Rc<Shard>, accepted: Accepted, was_held: bool) {
    let (address, listener) = (accepted.address, accepted.listener);
    let Ok(socket) = Socket::new(accepted.stream) else {
        return;
    };
    let mut client = Admitted {
        socket: Transport::new(socket),
        user: ANONYMOUS.into(),
        certificate: None,
        session: None,
        node_login: NodeLogin::NotBegun,
        address,
        listener,
        slot: accepted.slot,
        server: accepted.server,
        was_held,
    };
    let protocol = shard.config.listeners[listener].protocol;
    if !protocol.has_tls() && !protocol.has_sasl() {
        return super::serve(shard, client);
    }
    host::spawn(async move {
        let deadline = async {
            let timeout_ms = shard.config.authentication_timeout_ms;
            host::sleep(Duration::from_millis(timeout_ms)).await;
            bail!("it did not authenticate within skidway.authentication.timeout.ms")
        };
        // The deadline comes first, so that a client which keeps sending cannot outrun it.
        match deadline.or(authenticate(&shard, &mut client)).await {
            Ok(()) => super::serve(shard, client),
            Err(error) if error.downcast_ref().is_some_and(is_hangup) => {}
            Err(error) => tracing::warn!("refused the connection from {address}: {error:#}"),
        }
    });
}

fn is_hangup(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
    )
}

async fn authenticate(shard: &Shard, client: &mut Admitted) -> Result<()> {
    let authenticators = &client.server.authenticators;
    let authenticator = &authenticators.by_listener[client.listener];
    let reloads = authenticator.reloads();
    if let Some(tls) = authenticator.tls() {
        let shaken = client.socket.start_tls(ServerConnection::new(tls.config)?);
        (shaken.await)
            .map_err(|error| anyhow::Error::new(error).context("the TLS handshake failed"))?;
        if let Some(certificate) = client.socket.peer_chain().first() {
            client.certificate = Some(ShownCertificate::new(reloads));
            if authenticator.mechanisms.is_empty() {
                client.user = authenticator.mapping_rules.user(certificate)?;
            }
        }
    }
    if !authenticator.mechanisms.is_empty() {
        let sasl = SaslServer {
            shard,
            authenticators,
            listener: client.listener,
            client: client.address,
        };
        match Login::new(sasl, &mut client.socket).run().await? {
            Some(identity) => {
                client.user.clone_from(&identity.user);
                client.session = Some(Session::new(identity));
            }
            None => client.node_login = NodeLogin::Proven,
        }
    }
    Ok(())
}
