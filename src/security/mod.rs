//! Who a peer is and what it may do: the parts that the broker and the client share.

pub mod acl;
pub mod authorizer;
pub mod jaas;
pub mod listed_users;
pub mod oauth;
pub mod sasl;
pub mod scram;
pub mod secret;
pub mod tls;

use ring::rand::{SecureRandom, SystemRandom};
use rustix::fs::Mode;

/// From here on, the files that this process creates are closed to other users.
pub fn keep_new_files_private() {
    let inherited = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(inherited | Mode::WGRP | Mode::RWXO);
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .expect("Linux has had getrandom since 3.17");
    bytes
}
