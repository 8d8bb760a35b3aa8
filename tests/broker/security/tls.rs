//! TLS, with certificates that each test makes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::{Signal, kill_process};

use super::{AUTHORIZER, assert_refused, await_log, broker_with, run_as};
use crate::support::{Broker, scratch_directory, wait_until};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: tempfile::TempDir,
}

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer =
            CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        Self {
            issuer,
            directory: scratch_directory(),
        }
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// A key and its certificate, in PEM.
    pub fn issue(&self, name: &str) -> [String; 2] {
        self.issue_for_years(name, 2000, 4000)
    }

    fn issue_for_years(&self, name: &str, from: i32, until: i32) -> [String; 2] {
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.not_before = rcgen::date_time_ymd(from, 1, 1);
        parameters.not_after = rcgen::date_time_ymd(until, 1, 1);
        parameters.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        [
            key.serialize_pem(),
            parameters.signed_by(&key, &self.issuer).unwrap().pem(),
        ]
    }

    pub fn store(&self) -> PathBuf {
        self.directory.path().join("broker.pem")
    }

    /// Not yet running.
    pub fn broker(&self) -> Broker {
        let mut broker = broker_with("SSL");
        fs::write(
            self.store(),
            self.issue(&broker.address.ip().to_string()).concat(),
        )
        .unwrap();
        broker.set("ssl.keystore.location", self.store().to_str().unwrap());
        broker
    }

    /// One of several, which trusts this authority and asks everyone for a certificate.
    pub fn node(&self) -> Broker {
        let mut node = broker_with("SSL");
        let host = node.address.ip().to_string();
        let trusted = ("ssl.truststore.location", self.issuer.pem());
        for (setting, pem) in [
            ("ssl.keystore.location", self.issue(&host).concat()),
            trusted,
        ] {
            let path = self.directory.path().join(format!("{host}.{setting}"));
            fs::write(&path, pem).unwrap();
            node.set(setting, path.to_str().unwrap());
        }
        node.set("ssl.client.auth", "required");
        node
    }

    pub fn trusting(&self) -> String {
        format!(
            "security.protocol=SSL\n{}",
            inline("ssl.truststore.certificates", &self.issuer.pem())
        )
    }

    pub fn identity(&self, name: &str) -> String {
        let [key, chain] = self.issue(name);
        inline("ssl.keystore.key", &key) + &inline("ssl.keystore.certificate.chain", &chain)
    }
}

/// With continued lines, as in Kafka's examples.
fn inline(name: &str, pem: &str) -> String {
    format!("{name}={}\n", pem.trim().replace('\n', " \\\r\n    "))
}

#[test]
fn large_and_small_records_pass_through_either_version() {
    let authority = Authority::new();
    let mut broker = authority.broker();
    broker.run();
    let sizes = [1, 16_300, 900_000, 7, 70_000, 900_000, 900_000];
    let lines: String = sizes
        .iter()
        .map(|&size| format!("{}\n", format!("{size:x}g").repeat(size).split_at(size).0))
        .collect();
    for version in ["TLSv1.2", "TLSv1.3"] {
        let properties = format!("{}ssl.enabled.protocols={version}", authority.trusting());
        run_as(
            &broker,
            &properties,
            &format!("produce --topic {version}"),
            &lines,
        )
        .unwrap();
        let consume = format!("consume --topic {version} --from-beginning --max-messages 7");
        assert!(run_as(&broker, &properties, &consume, "").unwrap() == lines);
    }
    let bench = "bench --producers 2 --consumers 1 --join-groups=false --batch-records 500 --record-size 1KiB --warmup 0 --duration 1s --json";
    let results: serde_json::Value =
        serde_json::from_str(&run_as(&broker, &authority.trusting(), bench, "").unwrap()).unwrap();
    assert!(
        results["check"]["records_read"].as_u64().unwrap() > 0,
        "{results}"
    );
    assert_refused(run_as(&broker, "", "topics --list", ""), "speaks TLS");
}

#[test]
fn a_certificate_names_its_user_and_only_the_trusted_get_in() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    let mut broker = ours.broker();
    broker.set("ssl.truststore.certificates", &ours.issuer.pem());
    broker.set("listener.name.plaintext.ssl.client.auth", "required");
    broker.set("authorizer.class.name", AUTHORIZER);
    broker.set("super.users", "User:CN=admin");
    broker.run();
    let run = |broker: &Broker, identity: &str, line| {
        run_as(broker, &(ours.trusting() + identity), line, "")
    };
    let settings = run(
        &broker,
        &ours.identity("admin"),
        "configs --describe --all --broker 0",
    )
    .unwrap();
    assert!(
        settings.contains("ssl.truststore.certificates=null sensitive=true"),
        "{settings}"
    );
    assert_refused(
        run(&broker, &ours.identity("app"), "acls --list"),
        "AUTHORIZATION_FAILED",
    );
    run(&broker, &theirs.identity("admin"), "topics --list").unwrap_err();
    run(&broker, "", "topics --list").unwrap_err();
    await_log(&broker, "peer sent no certificates");

    broker.set("listener.name.plaintext.ssl.client.auth", "requested");
    broker.set("ssl.principal.mapping.rules", "RULE:^CN=(.*)$/$1/U");
    broker.set("super.users", "User:APP");
    broker.restart();
    run(&broker, &ours.identity("app"), "acls --list").unwrap();
    assert_refused(run(&broker, "", "acls --list"), "AUTHORIZATION_FAILED");
}

#[test]
fn sighup_takes_new_certificates_but_not_bad_ones() {
    let (old, new) = (Authority::new(), Authority::new());
    let mut broker = old.broker();
    broker.run();
    let list = |properties: String| run_as(&broker, &properties, "topics --list", "");
    let reload = |contents: &str, logged| {
        fs::write(old.store(), contents).unwrap();
        kill_process(broker.pid(), Signal::HUP).unwrap();
        await_log(&broker, logged);
    };
    assert_refused(list(new.trusting()), "invalid peer certificate");
    let ([key, chain], [other_key, _]) = (new.issue("elsewhere.example"), new.issue("other"));
    reload(&format!("{key}{}", &chain[..100]), "cut short");
    reload(&format!("{other_key}{chain}"), "does not belong to the key");
    reload(
        &new.issue_for_years("a", 2000, 2001).concat(),
        "expired at 2001",
    );
    reload(
        &new.issue_for_years("a", 3000, 3001).concat(),
        "not valid yet",
    );
    list(old.trusting()).unwrap();

    reload(&format!("{chain}{key}"), "has reloaded");
    assert_refused(list(old.trusting()), "invalid peer certificate");
    assert_refused(list(new.trusting()), "not valid for name");
    list(new.trusting() + "ssl.endpoint.identification.algorithm=").unwrap();
}

#[test]
fn a_reload_ends_the_connections_whose_certificates_are_no_longer_trusted() {
    let (staying, leaving) = (Authority::new(), Authority::new());
    let mut broker = staying.broker();
    let trust_store = staying.directory.path().join("trust.pem");
    fs::write(&trust_store, staying.issuer.pem() + &leaving.issuer.pem()).unwrap();
    broker.set("ssl.truststore.location", trust_store.to_str().unwrap());
    broker.set("ssl.client.auth", "required");
    broker.run();
    let properties = |authority: &Authority| staying.trusting() + &authority.identity("app");
    let produce =
        |value| run_as(&broker, &properties(&staying), "produce --topic a", value).unwrap();
    produce("before\n");
    let [mut kept, mut cut_off] = [&staying, &leaving].map(|authority| {
        let file = authority.directory.path().join("client.properties");
        fs::write(&file, properties(authority)).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
        let line = "consume --topic a --from-beginning --max-messages 3 --timeout-ms 30000";
        command
            .args(line.split(' '))
            .arg("--command-config")
            .arg(file);
        command.args(["--bootstrap-server", &broker.address.to_string()]);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "before");
        (child, lines)
    });
    let reload = |count| {
        kill_process(broker.pid(), Signal::HUP).unwrap();
        wait_until("the reload", || {
            broker.stderr().matches("has reloaded").count() == count
        });
    };
    reload(1);
    produce("between\n");
    for (_, lines) in [&mut kept, &mut cut_off] {
        assert_eq!(lines.next().unwrap().unwrap(), "between");
    }
    assert!(!broker.stderr().contains("closed the connection"));

    fs::write(&trust_store, staying.issuer.pem()).unwrap();
    reload(2);
    produce("after\n");
    await_log(&broker, "no longer vouches for its certificate");
    for ((mut child, mut lines), expected) in [(kept, Some("after")), (cut_off, None)] {
        if expected.is_none() {
            child.kill().unwrap();
        }
        assert_eq!(lines.next().transpose().unwrap().as_deref(), expected);
        child.wait().unwrap();
    }
}

#[test]
fn an_expired_certificate_is_refused_even_if_the_trust_store_lists_it() {
    let authority = Authority::new();
    let mut broker = authority.broker();
    let [key, chain] = authority.issue_for_years("app", 2000, 2001);
    broker.set("ssl.client.auth", "required");
    broker.set(
        "ssl.truststore.certificates",
        &(authority.issuer.pem() + &chain),
    );
    broker.run();
    let identity =
        inline("ssl.keystore.key", &key) + &inline("ssl.keystore.certificate.chain", &chain);
    run_as(
        &broker,
        &(authority.trusting() + &identity),
        "topics --list",
        "",
    )
    .unwrap_err();
    await_log(&broker, "expired at 2001");

    let host = broker.address.ip().to_string();
    fs::write(
        authority.store(),
        authority.issue_for_years(&host, 2000, 2002).concat(),
    )
    .unwrap();
    broker.restart();
    await_log(&broker, "expired at 2002");
    assert_refused(
        run_as(&broker, &authority.trusting(), "topics --list", ""),
        "expired at 2002",
    );
}

#[test]
fn a_listener_that_cannot_be_secured_stops_start_up() {
    let authority = Authority::new();
    for (setting, value, cause) in [
        (
            "ssl.keystore.location",
            "",
            "it needs ssl.keystore.location",
        ),
        ("ssl.keystore.location", "absent.pem", "absent.pem"),
        ("ssl.keystore.key", "hunter2", "not both"),
        ("ssl.keystore.type", "PKCS11", "must be JKS, PKCS12 or PEM"),
        ("ssl.enabled.protocols", "TLSv1.1", "needs TLSv1.2"),
        (
            "ssl.cipher.suites",
            "TLS_RSA_WITH_AES_128_CBC_SHA",
            "names no suite",
        ),
        (
            "ssl.cipher.suites",
            "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
            "for this kind of key",
        ),
        (
            "ssl.client.auth",
            "required",
            "needs ssl.truststore.location",
        ),
        (
            "listener.name.misspelt.ssl.client.auth",
            "required",
            "does not exist",
        ),
    ] {
        let mut broker = authority.broker();
        broker.set(setting, value);
        let output = broker.command().output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && complaint.contains(cause) && !complaint.contains("hunter2"),
            "{complaint}"
        );
    }
}

#[test]
fn a_key_store_may_be_saved_on_windows_and_a_client_may_name_the_default_protocol() {
    let authority = Authority::new();
    let mut broker = authority.broker();
    let text = fs::read_to_string(authority.store()).unwrap();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let bytes: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(authority.store(), bytes).unwrap();
    broker.run();
    let list = |protocol| {
        let properties = format!("ssl.protocol={protocol}\n{}", authority.trusting());
        run_as(&broker, &properties, "topics --list", "")
    };
    assert_eq!(list("TLSv1.3").unwrap(), "");
    assert_refused(list("SSLv3"), "does not support");
}
