//! TLS, SASL and ACLs. Real clients are in `tests/clients/test_security.py`.

mod acls;
mod cluster;
mod commands;
mod every_request;
mod login;
mod patterns;
mod profiles;
mod stores;
mod tls;
mod users_in_files;

use std::io::Write;
use std::process::{Command, Stdio};

use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};

use crate::support::client::text;
use crate::support::{Broker, Client, scratch_directory, wait_until};

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

/// Not yet running. Its one listener is named PLAINTEXT, whatever its protocol.
fn broker_with(protocol: &str) -> Broker {
    let mut broker = Broker::stopped();
    broker.set(
        "listener.security.protocol.map",
        &format!("PLAINTEXT:{protocol}"),
    );
    broker.set("connection.failed.authentication.delay.ms", "0");
    broker
}

/// With ACLs, the super user `admin`, and `app`. Each one's password is `secret`.
fn guarded_broker() -> Broker {
    let mut broker = broker_with("SASL_PLAINTEXT");
    broker.set("sasl.enabled.mechanisms", "PLAIN");
    let users = format!("{PLAIN_MODULE} required user_admin=\"secret\" user_app=\"secret\";");
    broker.set("listener.name.plaintext.plain.sasl.jaas.config", &users);
    broker.set("authorizer.class.name", AUTHORIZER);
    broker.set("super.users", "User:other; User:admin");
    broker.set("offsets.topic.num.partitions", "1");
    broker.run();
    broker
}

fn begin_login(broker: &Broker, mechanism: &str) -> Client {
    let mut client = broker.client();
    let answer = client.call(
        1,
        &SaslHandshakeRequest::default().with_mechanism(text(mechanism)),
    );
    assert_eq!(answer.error_code, 0);
    client
}

fn say(client: &mut Client, message: &str) -> SaslAuthenticateResponse {
    client.call(
        2,
        &SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into()),
    )
}

fn log_in(broker: &Broker, user: &str) -> Client {
    let mut client = begin_login(broker, "PLAIN");
    assert_eq!(say(&mut client, &format!("\0{user}\0secret")).error_code, 0);
    client
}

fn sasl_properties(protocol: &str, mechanism: &str, user: &str, password: &str) -> String {
    // As in Java, the file is not read as UTF-8.
    let escaped = password.encode_utf16().map(|unit| format!("\\u{unit:04x}"));
    let password = String::from_iter(escaped);
    format!(
        "security.protocol={protocol}\nsasl.mechanism={mechanism}\n\
         sasl.jaas.config={PLAIN_MODULE} required \\\n  username=\"{user}\" password=\"{password}\";\n"
    )
}

/// What `skidway` prints, or else its complaint.
fn skidway(line: &str, input: &str) -> Result<String, String> {
    finish(Command::new(env!("CARGO_BIN_EXE_skidway")), line, input)
}

fn finish(mut command: Command, line: &str, input: &str) -> Result<String, String> {
    command
        .args(line.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A command that fails at once reads nothing.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

/// `skidway` with these client properties.
fn run_as(broker: &Broker, properties: &str, line: &str, input: &str) -> Result<String, String> {
    let directory = scratch_directory();
    let file = directory.path().join("client.properties");
    std::fs::write(
        &file,
        format!("bootstrap.servers={}\n{properties}", broker.address),
    )
    .unwrap();
    skidway(
        &format!("{line} --command-config {}", file.display()),
        input,
    )
}

#[track_caller]
fn assert_refused(outcome: Result<String, String>, cause: &str) {
    let complaint = outcome.unwrap_err();
    assert!(
        complaint.contains(cause),
        "expected {cause:?} in: {complaint}"
    );
}

#[track_caller]
fn await_log(broker: &Broker, words: &str) {
    wait_until(words, || broker.stderr().contains(words));
}
