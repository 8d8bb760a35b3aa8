//! The SASL exchange. It reads one frame at a time, so whatever follows stays in the socket.

use std::io::{self, ErrorKind, IoSlice};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future::poll_fn;

use super::exchange::{Exchange, Identity, SaslServer, Step};
use crate::protocol::messages::{
    ApiVersionsRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use crate::protocol::{
    ApiKey, Reader, Request, RequestHeader, Writer, read_request, write_response,
};
use crate::security::sasl::Mechanism;
use crate::security::secret::{NODE_MECHANISM, Secret};
use crate::security::tls::Transport;
use crate::server::handlers::{api_versions, sasl_authenticate, sasl_handshake};

/// A client asks again when its first version is too new.
const GREETINGS_MAX: usize = 4;

pub struct Login<'a> {
    sasl: SaslServer<'a>,
    socket: &'a mut Transport,
    /// After version 0 of the handshake, SASL's messages are frames of their own.
    is_bare: bool,
    /// The version and correlation id of the request to answer.
    asked: (i16, i32),
}

impl<'a> Login<'a> {
    pub fn new(sasl: SaslServer<'a>, socket: &'a mut Transport) -> Self {
        Self {
            sasl,
            socket,
            is_bare: false,
            asked: (0, 0),
        }
    }

    /// Returns `None` for another node.
    pub async fn run(mut self) -> Result<Option<Identity>> {
        let sasl = self.sasl;
        let handshake = self.receive_handshake().await?;
        if let Some(secret) =
            (sasl.authenticators).node_secret_on(&sasl.shard.config, sasl.listener)
            && handshake.mechanism == NODE_MECHANISM
        {
            return self.admit_node(secret).await.map(|()| None);
        }
        let (chosen, response) = sasl.shake_hands(&handshake.mechanism);
        self.answer::<SaslHandshakeRequest>(&response).await?;
        let mechanism = chosen.context("its mechanism is not among sasl.enabled.mechanisms")?;
        let mut exchange = Exchange::new(mechanism);
        loop {
            match exchange.step(sasl, &self.receive_bytes().await?).await? {
                Step::Challenged(next, response) => {
                    exchange = next;
                    self.send_message(&response).await?;
                }
                Step::Proven(identity, response) => {
                    self.send_message(&response).await?;
                    return Ok(Some(identity));
                }
                Step::Refused => break,
            }
        }
        let reason = format!("invalid credentials with SASL mechanism {mechanism}");
        let refusal = sasl.refusal(&reason).await;
        if !self.is_bare {
            // A client that has not waited is still worth the line in the log.
            let _ = self.answer::<SaslAuthenticateRequest>(&refusal).await;
        }
        ensure!(
            mechanism != Mechanism::OAuthBearer,
            "it gave no valid token"
        );
        // The name stays out of the log: people type passwords there.
        bail!("it gave a wrong name or password for {mechanism}")
    }

    async fn admit_node(&mut self, secret: &Secret) -> Result<()> {
        let (challenge, response) = sasl_handshake::challenge_a_node();
        self.answer::<SaslHandshakeRequest>(&response).await?;
        let proof = secret.admit_follower(challenge, &self.receive_bytes().await?);
        let is_proven = proof.is_some();
        let response = sasl_authenticate::answer_a_node(proof);
        self.answer::<SaslAuthenticateRequest>(&response).await?;
        ensure!(
            is_proven,
            "it claims to be a node, but lacks the cluster's secret"
        );
        Ok(())
    }

    async fn receive_handshake(&mut self) -> Result<SaslHandshakeRequest> {
        for _ in 0..=GREETINGS_MAX {
            let frame = self.read_frame().await?;
            let (key, mut reader) = self.read_header(&frame)?;
            let version = self.asked.0;
            match key {
                ApiKey::ApiVersions if key.versions().contains(&version) => {
                    let request = read_request(&mut reader, version)?;
                    let response =
                        api_versions::answer(&self.sasl.shard.image(), version, &request);
                    self.answer::<ApiVersionsRequest>(&response).await?;
                }
                ApiKey::ApiVersions => {
                    self.asked.0 = 0;
                    self.answer::<ApiVersionsRequest>(&api_versions::unsupported())
                        .await?;
                }
                ApiKey::SaslHandshake => {
                    self.is_bare = version == 0;
                    return Ok(read_request(&mut reader, version)?);
                }
                _ => bail!("it sent {key:?} before logging in; check its security.protocol"),
            }
        }
        bail!("it sent ApiVersions again and again without logging in")
    }

    async fn receive_bytes(&mut self) -> Result<Bytes> {
        let mut message = self.read_frame().await?;
        if !self.is_bare {
            let (key, mut reader) = self.read_header(&message)?;
            ensure!(
                key == ApiKey::SaslAuthenticate,
                "it sent {key:?} while logging in"
            );
            message =
                read_request::<SaslAuthenticateRequest>(&mut reader, self.asked.0)?.auth_bytes;
        }
        Ok(message)
    }

    async fn send_message(&mut self, response: &SaslAuthenticateResponse) -> io::Result<()> {
        if self.is_bare {
            let message = &response.auth_bytes[..];
            let length = (message.len() as u32).to_be_bytes();
            return self.write([&length, message].concat().into()).await;
        }
        self.answer::<SaslAuthenticateRequest>(response).await
    }

    fn read_header<'b>(&mut self, frame: &'b Bytes) -> Result<(ApiKey, Reader<'b>)> {
        let mut reader = Reader::new(frame);
        let header = RequestHeader::read(&mut reader)?;
        self.asked = (header.api_version, header.correlation_id);
        Ok((header.api_key, reader))
    }

    async fn read_frame(&mut self) -> Result<Bytes> {
        const TLS_HANDSHAKE: u32 = 0x1603;
        let size = self.read(4).await?.get_u32();
        ensure!(
            size >> 16 != TLS_HANDSHAKE,
            "it speaks TLS, and this listener does not"
        );
        let config = &self.sasl.shard.config;
        let limit = config.sasl_max_receive_size_on(&config.listeners[self.sasl.listener]);
        ensure!(
            size as usize <= limit,
            "it sent a frame of {size} bytes before logging in, and sasl.server.max.receive.size is {limit}"
        );
        Ok(self.read(size as usize).await?)
    }

    async fn read(&mut self, size: usize) -> io::Result<Bytes> {
        let mut bytes = BytesMut::with_capacity(size);
        while let missing @ 1.. = size - bytes.len() {
            if poll_fn(|context| self.socket.poll_read(context, &mut bytes, missing)).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(bytes.freeze())
    }

    async fn answer<R: Request>(&mut self, response: &R::Response) -> io::Result<()> {
        let mut writer = Writer::new();
        write_response::<R>(&mut writer, self.asked.0, self.asked.1, response);
        self.write(writer.into_bytes()).await
    }

    async fn write(&mut self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            let written =
                poll_fn(|context| self.socket.poll_write(context, &[IoSlice::new(&bytes)])).await?;
            bytes.advance(written);
        }
        Ok(())
    }
}
