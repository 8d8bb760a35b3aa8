//! The commands on a secured broker: saved logins, and what they say without a right.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_refusal_names_the_right_and_the_next_step() {
    let broker = guarded_broker();
    let run = |user, password, line: &str| {
        let properties = sasl_properties("SASL_PLAINTEXT", "PLAIN", user, password);
        run_as(&broker, &properties, line, "a\n")
    };
    let admin = |line| run("admin", "secret", line).unwrap();
    admin("topics --create --topic hidden");
    admin("topics --create --topic seen");
    admin("produce --topic seen");
    admin("acls --add --allow-principal User:app --operation Describe --topic seen");
    assert!(admin("acls --list --json").contains(r#""operation": "DESCRIBE""#));
    for (line, right) in [
        ("topics --describe --topic hidden", "Describe on the topic"),
        ("topics --delete --topic seen", "Delete on the"),
        ("topics --purge --topic seen --force", "Delete on the topic"),
        ("consume --topic seen --last 1", "Read on the topic"),
        ("produce --topic seen", "Write on a topic"),
        ("configs --describe --topic seen", "_CONFIGS on the TOPIC"),
        ("groups --describe --group g", "Describe on the group"),
        (
            "transactions describe --transactional-id t",
            "Describe on the trans",
        ),
        ("transactions find-hanging", "Read on the topic"),
        ("connections", "Describe on the cluster"),
    ] {
        let complaint = run("app", "secret", line).unwrap_err();
        let names_it = complaint.to_lowercase().contains(&right.to_lowercase());
        assert!(names_it && complaint.contains("acls --add"), "{complaint}");
    }
    assert_refused(run("app", "wrong", "topics --list"), "Check the name");
    let twice = format!(
        "cluster wait --timeout 60s --bootstrap-server {0},{0}",
        broker.address
    );
    assert_refused(run("app", "wrong", &twice), "Check the name");

    admin("acls --add --allow-principal User:app --operation Describe --cluster");
    let mut victim = log_in(&broker, "admin");
    wait_until("the user is listed", || {
        let listed = run("app", "secret", "connections --interval 0 --user admin");
        listed.unwrap().contains(" admin ")
    });
    let close = "connections --close --user admin";
    assert_refused(run("app", "secret", close), "needs ALTER on the CLUSTER");
    admin(close);
    assert!(victim.is_hung_up_on());
}

#[test]
fn a_saved_login_serves_every_command_and_goes_to_no_other_broker() {
    let (broker, other, home) = (guarded_broker(), guarded_broker(), scratch_directory());
    let run_with = |variables: &[(&str, &str)], line: &str, input: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skidway"));
        command.env_clear().env("HOME", home.path());
        command.envs(variables.iter().copied());
        finish(command, line, input)
    };
    let run = |line: &str| run_with(&[], line, "");
    let save = format!(
        "context save prod --bootstrap-server {} --command-property security.protocol=SASL_PLAINTEXT \
         --command-property sasl.mechanism=PLAIN --command-property sasl.username=admin",
        broker.address
    );
    assert_refused(run_with(&[], &save, "wrong\n"), "'prod' is not saved");
    run_with(&[], &save, "secret\r\n").unwrap();
    let file = home.path().join(".config/skidway/prod.properties");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let listed = run("context list --json").unwrap();
    assert!(listed.contains(r#""is_current": true"#) && !listed.contains("secret"));

    run("topics --create --topic t").unwrap();
    for line in [
        "configs --describe --topic t",
        "produce --topic t",
        "consume --topic t --last 1",
        "groups --list",
        "users --describe",
        "acls --list",
        "transactions",
        "connections --interval 0",
        "cluster id",
        "profile --duration 1ms",
    ] {
        run(line).unwrap();
    }
    let list_at = |broker: &Broker| format!("topics --list --bootstrap-server {}", broker.address);
    assert_eq!(run(&list_at(&broker)).unwrap(), "t\n");
    assert_refused(run(&list_at(&other)), "needs a login");
    let elsewhere = ("SKIDWAY_BOOTSTRAP_SERVER", &*other.address.to_string());
    assert_refused(run_with(&[elsewhere], "topics --list", ""), "needs a login");
    assert_eq!(run(&(list_at(&other) + " --context prod")).unwrap(), "");
    assert_refused(run("bench --topic t --keep-topic"), "a broker that stays");

    let copy = home.path().join("from windows.properties");
    let text = fs::read_to_string(&file).unwrap().replace('\n', " \r\n");
    fs::write(&copy, format!("\u{feff}{}", text.trim_end())).unwrap();
    let by_file = ("SKIDWAY_COMMAND_CONFIG", copy.to_str().unwrap());
    run("context use --none").unwrap();
    for (variables, topics) in [
        (&[("SKIDWAY_CONTEXT", "prod")][..], "t\n"),
        (&[by_file], "t\n"),
        (&[by_file, elsewhere], ""),
    ] {
        assert_eq!(run_with(variables, "topics --list", "").unwrap(), topics);
    }
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o644)).unwrap();
    let absent = run_with(&[by_file], "topics --describe --topic absent", "");
    assert_refused(absent, "chmod 600");
    assert_refused(run("topics --list --context dev"), "'dev', only prod");
    assert_refused(run("context delete ../prod"), "expected a name");
    run("context delete prod").unwrap();
    assert!(!file.exists());
}
