//! The SASL exchange. It reads one frame at a time, so whatever follows stays in the socket.

use std::io::{self, ErrorKind, IoSlice};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future::poll_fn;

use crate::protocol::messages::{
    ApiVersionsRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use crate::protocol::{
    ApiKey, ErrorCode, Reader, Request, RequestHeader, Writer, read_request, write_response,
};
use crate::runtime;
use crate::security::sasl::{self, Mechanism};
use crate::security::scram::Challenge;
use crate::security::secret::{NODE_MECHANISM, Secret};
use crate::security::tls::Transport;
use crate::server::gates::{Gate, Gates};
use crate::server::handlers::{api_versions, sasl_authenticate, sasl_handshake};
use crate::shard::Shard;

/// A client asks again when its first version is too new.
const GREETINGS_MAX: usize = 4;

pub struct Login<'a> {
    shard: &'a Shard,
    gates: &'a Gates,
    gate: &'a Gate,
    socket: &'a mut Transport,
    /// After version 0 of the handshake, SASL's messages are frames of their own.
    is_bare: bool,
    /// The version and correlation id of the request to answer.
    asked: (i16, i32),
}

impl<'a> Login<'a> {
    pub fn new(
        shard: &'a Shard,
        gates: &'a Gates,
        gate: &'a Gate,
        socket: &'a mut Transport,
    ) -> Self {
        Self {
            shard,
            gates,
            gate,
            socket,
            is_bare: false,
            asked: (0, 0),
        }
    }

    /// Returns the user's name, or `None` for another node.
    pub async fn run(mut self) -> Result<Option<String>> {
        let handshake = self.receive_handshake().await?;
        if let Some(secret) = &self.gates.node_secret
            && handshake.mechanism == NODE_MECHANISM
        {
            return self.admit_node(secret).await.map(|()| None);
        }
        let mechanism = self.shake_hands(handshake).await?;
        let first = self.receive_message().await?;
        let users = self.shard.image().users.clone();
        let mut outcome = None;
        match mechanism {
            Mechanism::Plain => {
                if let Some((user, password)) = sasl::read_plain_message(&first) {
                    let credential = self.gate.plain_credential(user, &users);
                    let is_right = self.gates.check_password(credential, password).await?;
                    outcome = is_right.then(|| (user.to_owned(), String::new()));
                }
            }
            Mechanism::Scram(hash) => {
                if let Some(challenge) =
                    Challenge::new(&first, |user| users.credential_or_decoy(user, Some(hash)))
                {
                    self.send_message(&challenge.message).await?;
                    let last = self.receive_message().await?;
                    outcome = challenge
                        .verify(&last)
                        .map(|answer| (challenge.user, answer));
                }
            }
        }
        if let Some((user, answer)) = outcome {
            self.send_message(&answer).await?;
            return Ok(Some(user));
        }
        runtime::sleep(Duration::from_millis(
            self.shard.config.failed_authentication_delay_ms,
        ))
        .await;
        if !self.is_bare {
            let refusal = SaslAuthenticateResponse {
                error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
                error_message: Some(format!(
                    "Authentication failed: invalid credentials with SASL mechanism {mechanism}"
                )),
                ..Default::default()
            };
            // A client that has not waited is still worth the line in the log.
            let _ = self.answer::<SaslAuthenticateRequest>(&refusal).await;
        }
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
                ApiKey::ApiVersions if api_versions::VERSIONS.contains(&version) => {
                    let response =
                        api_versions::answer(version, &read_request(&mut reader, version)?);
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

    async fn shake_hands(&mut self, request: SaslHandshakeRequest) -> Result<Mechanism> {
        let enabled = &self.gate.mechanisms;
        let chosen = Mechanism::named(&request.mechanism).filter(|chosen| enabled.contains(chosen));
        let response = SaslHandshakeResponse {
            error_code: chosen.map_or(ErrorCode::UNSUPPORTED_SASL_MECHANISM, |_| ErrorCode::NONE),
            mechanisms: enabled.iter().map(Mechanism::to_string).collect(),
        };
        self.answer::<SaslHandshakeRequest>(&response).await?;
        chosen.ok_or_else(|| anyhow::anyhow!("its mechanism is not among sasl.enabled.mechanisms"))
    }

    /// One that is not UTF-8 comes back empty, which no mechanism accepts.
    async fn receive_message(&mut self) -> Result<String> {
        Ok(String::from_utf8(self.receive_bytes().await?.into()).unwrap_or_default())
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

    async fn send_message(&mut self, message: &str) -> io::Result<()> {
        if self.is_bare {
            let length = (message.len() as u32).to_be_bytes();
            return self
                .write([&length, message.as_bytes()].concat().into())
                .await;
        }
        let response = SaslAuthenticateResponse {
            auth_bytes: Bytes::copy_from_slice(message.as_bytes()),
            ..Default::default()
        };
        self.answer::<SaslAuthenticateRequest>(&response).await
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
        ensure!(
            size as usize <= self.shard.config.sasl_server_max_receive_size,
            "a frame of {size} bytes before logging in is above sasl.server.max.receive.size"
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
