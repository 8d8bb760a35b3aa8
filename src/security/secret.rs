//! The secret that the nodes of a cluster share, and how one proves that it knows it.

use anyhow::{Context, Result, ensure};
use ring::hmac;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::BrokerConfig;
use crate::host;

const LENGTH_MIN: usize = 16;

/// How a follower logs in, on any kind of listener. The answer to the handshake holds a challenge
/// in place of the mechanisms; the follower sends its own with a proof, and gets a proof back.
pub const NODE_MECHANISM: &str = "SKIDWAY-NODE";

/// How far a connection has come in showing that it is a node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeLogin {
    NotBegun,
    Challenged(Uuid),
    Proven,
}

#[derive(Clone)]
pub struct Secret(hmac::Key);

/// Where a node is called. It is part of each proof, so that none can be passed off as another.
#[derive(Clone, Copy)]
pub enum Port {
    Quorum = 1,
    Broker = 3,
}

#[derive(Clone, Copy)]
enum Side {
    Caller,
    Listener,
}

/// The listener sends a challenge, and the caller answers with one of its own and a proof. Only
/// then does the listener prove itself, so that a stranger gets nothing to guess the secret against.
#[derive(Serialize, Deserialize)]
pub struct Proof {
    /// The caller's.
    challenge: Uuid,
    proof: Vec<u8>,
}

impl Proof {
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.challenge.as_bytes(), &self.proof[..]].concat()
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.proof
    }
}

impl Secret {
    /// What a cluster without a secret uses, and anyone can prove.
    pub fn empty() -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, b""))
    }

    pub fn load(config: &BrokerConfig) -> Result<Option<Self>> {
        if config.is_account_the_secret() {
            let listener = config.replication_listener();
            let (user, password) = super::jaas::broker_account(listener).with_context(|| {
                let name = &listener.name;
                format!("without skidway.cluster.secret.file, nodes log in on listener {name}")
            })?;
            let secret = format!("{user}\0{password}");
            return Ok(Some(Self(hmac::Key::new(
                hmac::HMAC_SHA256,
                secret.as_bytes(),
            ))));
        }
        let Some(path) = &config.cluster_secret_file else {
            return Ok(None);
        };
        let bytes = std::fs::read(path)
            .with_context(|| format!("cannot read skidway.cluster.secret.file {path:?}"))?;
        // Editors add a byte order mark and a line's end, and not the same on every machine.
        let mark = encoding_rs::Encoding::for_bom(&bytes);
        let secret = match mark {
            Some((encoding, _)) => encoding.decode(&bytes).0.as_bytes().to_vec(),
            // It may be random bytes, and no text.
            None => bytes,
        };
        let secret = secret.trim_ascii();
        ensure!(
            secret.len() >= LENGTH_MIN,
            "the secret in {path:?} is shorter than {LENGTH_MIN} bytes; \
             make one with `head -c 32 /dev/urandom | base64`"
        );
        Ok(Some(Self(hmac::Key::new(hmac::HMAC_SHA256, secret))))
    }

    /// The caller's answer to the listener's challenge.
    pub fn answer(&self, port: Port, challenge: Uuid) -> Proof {
        self.prove(port, Side::Caller, [challenge, host::random::uuid()])
    }

    /// The listener's own proof, if the caller's answers the challenge.
    pub fn admit(&self, port: Port, challenge: Uuid, answer: &Proof) -> Option<Proof> {
        let challenges = [challenge, answer.challenge];
        let is_proven = self.verify(port, Side::Caller, challenges, &answer.proof);
        is_proven.then(|| self.prove(port, Side::Listener, challenges))
    }

    /// As [`Self::admit`], for the bytes of a SASL exchange.
    pub fn admit_follower(&self, challenge: Uuid, message: &[u8]) -> Option<Vec<u8>> {
        let (theirs, proof) = message.split_first_chunk()?;
        let answer = Proof {
            challenge: Uuid::from_bytes(*theirs),
            proof: proof.into(),
        };
        Some(self.admit(Port::Broker, challenge, &answer)?.proof)
    }

    /// Whether the listener, given `answer`, has proven itself in turn.
    pub fn trusts(&self, port: Port, challenge: Uuid, answer: &Proof, proof: &[u8]) -> bool {
        self.verify(port, Side::Listener, [challenge, answer.challenge], proof)
    }

    fn prove(&self, port: Port, side: Side, challenges: [Uuid; 2]) -> Proof {
        let tag = hmac::sign(&self.0, &message(port, side, challenges));
        Proof {
            challenge: challenges[1],
            proof: tag.as_ref().into(),
        }
    }

    fn verify(&self, port: Port, side: Side, challenges: [Uuid; 2], proof: &[u8]) -> bool {
        hmac::verify(&self.0, &message(port, side, challenges), proof).is_ok()
    }
}

fn message(port: Port, side: Side, [first, second]: [Uuid; 2]) -> Vec<u8> {
    let purpose = port as u8 + side as u8;
    [&[purpose][..], first.as_bytes(), second.as_bytes()].concat()
}
