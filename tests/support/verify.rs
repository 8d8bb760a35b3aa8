//! Runs `skidway verify` against a running node, and spoils files for it to find.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use super::Broker;

/// Expects an exit code, and gives the standard output.
#[track_caller]
pub fn verify_running(broker: &Broker, options: &[&str], code: i32) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_skidway"))
        .args(["verify", "--bootstrap-server", &broker.address.to_string()])
        .args(options)
        .output()
        .unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(code), "{text}{errors}");
    text
}

/// In place, so that a running broker never sees a shorter file.
pub fn flip_bit(path: &Path, position: u64) {
    let (file, mut byte) = (
        File::options().read(true).write(true).open(path).unwrap(),
        [0],
    );
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ 1], position).unwrap();
    file.sync_data().unwrap();
}
