//! PLAIN users in JAAS lines and files, and passwords that must mean what they mean to Java.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{PLAIN_MODULE, assert_refused, await_log, begin_login, broker_with, run_as, say};
use crate::support::Broker;

const LINE: &str = "listener.name.plaintext.plain.sasl.jaas.config";
const PROVIDERS: &str = "org.apache.kafka.common.config.provider";

fn plain_broker() -> Broker {
    let mut broker = broker_with("SASL_PLAINTEXT");
    broker.set("sasl.enabled.mechanisms", "GSSAPI,PLAIN");
    broker
}

fn file(broker: &Broker, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = broker.data_dir().with_file_name(name);
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

fn configure(broker: &mut Broker, content: impl AsRef<[u8]>) {
    let path = file(broker, "server.properties", content);
    broker.arguments = vec!["--config".into(), path];
}

fn admits(broker: &Broker, user: &str, password: &str) -> bool {
    let mut client = begin_login(broker, "PLAIN");
    say(&mut client, &format!("\0{user}\0{password}")).error_code == 0
}

#[track_caller]
fn assert_does_not_start(broker: &Broker, cause: &str) {
    let output = broker.command().output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{complaint}");
    assert!(
        complaint.contains(cause) && !complaint.contains("hunter2"),
        "{complaint}"
    );
}

#[test]
fn a_password_in_a_properties_file_is_what_java_reads() {
    let mut broker = plain_broker();
    let text = format!(
        "{LINE}={PLAIN_MODULE} required \\\n  user_utf8=\"€à\" \\\n  user_escaped=\"\\u00e9\\\\t\\\\\"\" \\\n\
         /* user_gone=\"old\" */ user_url=\"a//b\"; // the last \n"
    );
    configure(&mut broker, text);
    broker.run();
    assert!(admits(&broker, "utf8", "\u{e2}\u{82}\u{ac}\u{c3}\u{a0}"));
    assert!(!admits(&broker, "utf8", "€à"));
    assert!(admits(&broker, "escaped", "é\t\""));
    assert!(admits(&broker, "url", "a//b"));
    assert!(!admits(&broker, "gone", "old"));
    await_log(&broker, "plain.sasl.jaas.config seems to be in UTF-8");
    await_log(&broker, "does not offer GSSAPI");
    let same = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=utf8\nsasl.password=€à";
    run_as(&broker, same, "topics --list", "").unwrap();
}

#[test]
fn a_jaas_file_serves_the_broker_and_the_commands() {
    let mut broker = plain_broker();
    let text = format!(
        "// Users\r\nKafkaServer {{\r\n  {PLAIN_MODULE} required user_general=\"a\";\r\n}};\r\n\
         plaintext.KafkaServer {{\n  other.Module required user_other=\"a\";\n  {PLAIN_MODULE} required\n\
         //user_gone=\"a\"\n  user_app=\"é${{word}}\";\n  {PLAIN_MODULE} optional user_app=\"b\";\n}};\n\
         KafkaClient {{ {PLAIN_MODULE} required username=app password=\"éx\"; }};"
    );
    let flag = format!(
        "-Djava.security.auth.login.config={}",
        file(&broker, "jaas.conf", text)
    );
    broker.environment = vec![("KAFKA_OPTS".into(), flag.clone())];
    assert_does_not_start(&broker, "no -D in KAFKA_OPTS sets");
    broker.environment[0].1 += " -Xmx1G -Dword=x";
    broker.run();
    assert!(admits(&broker, "app", "éx"));
    for (user, password) in [
        ("general", "a"),
        ("other", "a"),
        ("gone", "a"),
        ("app", "b"),
    ] {
        assert!(!admits(&broker, user, password), "{user}");
    }

    let properties = "security.protocol=sasl_plaintext\nsasl.mechanism=PLAIN\n";
    assert_refused(
        run_as(&broker, properties, "topics --list", ""),
        "needs a username",
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
    command.args([
        "topics",
        "--list",
        "--bootstrap-server",
        &broker.address.to_string(),
    ]);
    command.args(["--command-config", &file(&broker, "client", properties)]);
    assert!(command.env("KAFKA_OPTS", flag).status().unwrap().success());

    broker.set(LINE, &format!("{PLAIN_MODULE} required user_line=\"a\";"));
    broker.restart();
    assert!(admits(&broker, "line", "a") && !admits(&broker, "app", "éx"));
}

#[test]
fn placeholders_are_filled_and_never_become_the_password() {
    let mut broker = plain_broker();
    let secrets = file(&broker, "secrets", "one = é1\n");
    file(&broker, "two", "2");
    let directory = Path::new(&secrets).parent().unwrap().display();
    let providers = format!(
        "config.providers=file,dir,env\nconfig.providers.file.class={PROVIDERS}.FileConfigProvider\n\
         config.providers.dir.class={PROVIDERS}.DirectoryConfigProvider\n\
         config.providers.env.class={PROVIDERS}.EnvVarConfigProvider\n"
    );
    let text = format!(
        "{providers}{LINE}={PLAIN_MODULE} required user_a=\"${{file:{secrets}:one}}\" \
         user_b=\"${{dir:{directory}:two}}-${{env:WORD}}\";\nconfluent.license=${{env:ABSENT}}\n"
    );
    configure(&mut broker, &text);
    assert_does_not_start(&broker, "the variable \"WORD\" is not set");
    broker.environment = vec![("WORD".into(), "hunter2".into())];
    for (limit, value) in [
        ("env.param.allowlist.pattern", "WOR"),
        ("dir.param.allowed.paths", "/srv"),
    ] {
        configure(
            &mut broker,
            format!("{text}config.providers.{limit}={value}"),
        );
        assert_does_not_start(&broker, limit.split_once("param.").unwrap().1);
    }
    configure(&mut broker, &text);
    broker.run();
    assert!(admits(&broker, "a", "é1") && admits(&broker, "b", "2-hunter2"));
    let password = format!("${{file:{secrets}:one}}");
    let client = providers + &super::sasl_properties("SASL_PLAINTEXT", "PLAIN", "a", &password);
    run_as(&broker, &client, "topics --list", "").unwrap();
}

#[test]
fn a_client_file_may_hold_an_applications_settings() {
    let mut broker = plain_broker();
    broker.set(
        LINE,
        &format!("{PLAIN_MODULE} required user_app=\"secret\";"),
    );
    broker.run();
    let left_over = "client.dns.lookup=use_all_dns_ips\nsession.timeout.ms=45000\nacks=all\n\
        key.serializer=org.apache.kafka.common.serialization.StringSerializer\n\
        schema.registry.url=https://{{ SR_ENDPOINT }}\nbasic.auth.user.info={{ KEY }}:{{ SECRET }}\n\
        schema.registry.ssl.truststore.location=absent.jks\nsasl.kerberos.service.name=kafka\n\
        ssl.truststore.location=absent.jks\nssl.keystore.type=JKS\nssl.protocol=TLS\nsecurity.providers=\n\
        ssl.endpoint.identification.algorithm=https\nsasl.login.refresh.buffer.seconds=300\n";
    let list = |properties: &str| {
        run_as(
            &broker,
            &format!("{left_over}{properties}"),
            "topics --list",
            "",
        )
    };
    list(&super::sasl_properties(
        "SASL_PLAINTEXT",
        "PLAIN",
        "app",
        "secret",
    ))
    .unwrap();
    list("security.protocol=sasl_plaintext\nsasl.mechanisms=PLAIN\nsasl.username=app\nsasl.password=secret").unwrap();
    assert_refused(
        list("security.protocl=SSL"),
        "did you mean security.protocol?",
    );
    assert_refused(
        list("security.protocol=SSL\nssl.crl.location=a"),
        "does not support",
    );
    assert_refused(
        list("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI"),
        "sasl.mechanism must be",
    );
    run_as(&Broker::start_with(&[]), left_over, "topics --list", "").unwrap();
}

#[test]
fn a_data_directory_named_in_utf8_is_not_left_behind() {
    let mut broker = Broker::stopped();
    let directory = broker.data_dir().with_file_name("größe");
    fs::create_dir(&directory).unwrap();
    configure(&mut broker, format!("log.dirs={}", directory.display()));
    assert_does_not_start(&broker, "log.dirs seems to be in UTF-8");
}

#[test]
fn a_directory_gives_users_for_every_mechanism() {
    let mut broker = broker_with("SASL_PLAINTEXT");
    let users = broker.data_dir().with_file_name("users");
    fs::create_dir_all(users.join("..data")).unwrap();
    broker.set("skidway.users.dir", users.to_str().unwrap());
    broker.set(
        "sasl.enabled.mechanisms",
        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    );
    assert_does_not_start(&broker, "it holds no user's file");
    file(&broker, "users/app", "\n");
    assert_does_not_start(&broker, "the password of \"app\": it is empty");
    file(&broker, "users/app", "\u{feff}hunter2\r\n");
    broker.run();
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let list_as = |user, password| {
            let properties = super::sasl_properties("SASL_PLAINTEXT", mechanism, user, password);
            run_as(&broker, &properties, "topics --list", "")
        };
        list_as("app", "hunter2").unwrap();
        assert_refused(list_as("app", "hunter3"), "SASL_AUTHENTICATION_FAILED");
        assert_refused(list_as("other", "hunter2"), "SASL_AUTHENTICATION_FAILED");
    }
}
