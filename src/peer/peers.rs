//! A core's way to send Kafka's requests to other nodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::{Credentials, Link};
use crate::host::Socket;
use crate::ids::NodeId;
use crate::metadata::Image;
use crate::protocol::messages::{
    ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use crate::protocol::{Request, Writer, read_response, write_request};
use crate::security::secret::{NODE_MECHANISM, Port, Secret};

pub const CLIENT_ID: &str = "skidway-follower";
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Peers {
    /// `None` for a node alone.
    credentials: Option<Arc<Credentials>>,
    idle: RefCell<BTreeMap<NodeId, Vec<BrokerLink>>>,
}

impl Peers {
    pub fn new(credentials: Option<Arc<Credentials>>) -> Self {
        Self {
            credentials,
            idle: RefCell::default(),
        }
    }

    /// A link of the caller's own, on which `node` may stay silent for `patience`.
    pub async fn connect(
        &self,
        image: &Image,
        node: NodeId,
        patience: Duration,
    ) -> io::Result<BrokerLink> {
        let listener = &image.config().replication_listener().name;
        let address = image.broker(node).and_then(|it| it.endpoints.get(listener));
        let (address, credentials) = (address.zip(self.credentials.as_ref()))
            .ok_or_else(|| io::Error::other("it has no address for other nodes"))?;
        let mut link = BrokerLink {
            link: Link::connect(address, credentials, patience).await?,
            correlation_id: 0,
        };
        if let Some(secret) = &credentials.secret {
            link.log_in(secret).await?;
        }
        if address.host.parse::<IpAddr>().is_err() {
            link.expect(&image.cluster_id, node).await?;
        }
        Ok(link)
    }

    /// Tries an idle link and then a new one, so the request may reach its node twice.
    pub async fn call<R: Request>(
        &self,
        image: &Image,
        node: NodeId,
        version: i16,
        request: &R,
    ) -> io::Result<R::Response> {
        let attempt = async |mut link: BrokerLink| {
            let (response, _) = link.call(version, request).await?;
            self.idle.borrow_mut().entry(node).or_default().push(link);
            Ok(response)
        };
        let idle = self.idle.borrow_mut().get_mut(&node).and_then(Vec::pop);
        if let Some(link) = idle {
            if let Ok(response) = attempt(link).await {
                return Ok(response);
            }
            // The node has probably closed them all.
            self.idle.borrow_mut().remove(&node);
        }
        attempt(self.connect(image, node, PATIENCE).await?).await
    }
}

/// It has one request under way at a time.
pub struct BrokerLink {
    link: Link<Socket>,
    correlation_id: i32,
}

impl BrokerLink {
    /// A name may lead for a while to the node's earlier IP address, which another broker may have
    /// been given. That one would keep the link open, and refuse every request on it.
    async fn expect(&mut self, cluster_id: &str, node_id: NodeId) -> io::Result<()> {
        let request = ApiVersionsRequest {
            client_software_name: CLIENT_ID.into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
            cluster_id: Some(cluster_id.into()),
            node_id,
        };
        match self.call(5, &request).await?.0.error_code.is_error() {
            true => Err(io::Error::other("its name leads to another broker")),
            false => Ok(()),
        }
    }

    async fn log_in(&mut self, secret: &Secret) -> io::Result<()> {
        let stranger =
            || io::Error::other("it does not have this node's skidway.cluster.secret.file");
        let mechanism = NODE_MECHANISM.into();
        let (offer, _) = self.call(1, &SaslHandshakeRequest { mechanism }).await?;
        let challenge = offer.mechanisms.first().and_then(|text| text.parse().ok());
        let challenge = challenge.ok_or_else(stranger)?;
        let answer = secret.answer(Port::Broker, challenge);
        let auth_bytes = answer.to_bytes().into();
        let (proof, _) = self
            .call(2, &SaslAuthenticateRequest { auth_bytes })
            .await?;
        let is_proven = secret.trusts(Port::Broker, challenge, &answer, &proof.auth_bytes);
        is_proven.then_some(()).ok_or_else(stranger)
    }

    /// Gives the answer, whose records are slices of one allocation, and that allocation's size.
    pub async fn call<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> io::Result<(R::Response, usize)> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let (id, mut writer) = (self.correlation_id, Writer::new());
        write_request(&mut writer, version, id, CLIENT_ID, request);
        self.link.write(writer.into_bytes()).await?;
        let frame = self.link.read_frame(usize::MAX, 0).await?;
        match read_response::<R>(&frame, version).map_err(io::Error::other)? {
            (answered, response) if answered == id => Ok((response, frame.len())),
            _ => Err(io::Error::other("it answered a request that was not made")),
        }
    }
}
