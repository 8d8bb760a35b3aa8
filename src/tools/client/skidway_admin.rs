//! Skidway's own admin requests, which no other broker serves.

use super::{Cluster, Connection, Error, Result};
use crate::ids::NodeId;
use crate::protocol::Refusal;
use crate::protocol::messages::{AdminRequest, SkidwayAdminRequest};

impl Connection {
    pub fn ask<R: AdminRequest>(&mut self, request: &R) -> Result<R::Answer> {
        let address = self.address.clone();
        if !self.is_skidway() {
            let action = R::NAME;
            return Err(Error::NotSkidway { address, action });
        }
        let refused = |Refusal { code, message }| {
            let colon = if message.is_empty() { "" } else { ": " };
            let message = format!("cannot {} at {address}{colon}{message}", R::NAME);
            Error::Refused { code, message }
        };
        let request = SkidwayAdminRequest::of(request).map_err(refused)?;
        self.call(&request)?.open::<R>().map_err(refused)
    }
}

impl Cluster {
    /// For a request that any node can serve. It tries again as [`Self::retry`] does.
    pub fn ask_any<R: AdminRequest>(&mut self, request: &R) -> Result<R::Answer> {
        self.retry(|cluster| cluster.with_any(|connection| connection.ask(request)))
    }

    /// One attempt, on the node with this id.
    pub fn ask<R: AdminRequest>(&mut self, node: NodeId, request: &R) -> Result<R::Answer> {
        self.with_broker(node, |connection| connection.ask(request))
    }
}
