//! Sweeps and repeats, what their results record, and `skidway compare`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Broker, Topic, scratch_directory};

const BRIEF: &str = "latency --producers 1 --partitions 1 --warmup 0 --duration 100ms";

/// A directory in which commands run.
struct Desk(TempDir);

struct Said {
    status: i32,
    out: String,
    errors: String,
}

impl Desk {
    fn new() -> Self {
        Self(scratch_directory())
    }

    fn run(&self, arguments: &str) -> Said {
        self.shell(&format!("skidway {arguments}"))
    }

    fn shell(&self, line: &str) -> Said {
        let script = format!("skidway() {{ \"$0\" \"$@\"; }}; {line}");
        let output = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_skidway")])
            .current_dir(&self.0)
            .env("TMPDIR", self.0.path())
            .output()
            .unwrap();
        Said {
            status: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            errors: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        let said = self.run(arguments);
        assert_eq!(said.status, 0, "{arguments}: {}", said.errors);
        said.out
    }

    #[track_caller]
    fn refused(&self, arguments: &str, cause: &str) {
        let Said { status, errors, .. } = self.run(arguments);
        assert!(
            status != 0 && errors.contains(cause),
            "{arguments}: {errors}"
        );
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl ToString) {
        fs::write(self.0.path().join(name), contents.to_string()).unwrap();
    }
}

fn bench(broker: &Broker) -> String {
    format!("bench {BRIEF} --bootstrap-server {}", broker.address)
}

/// What a JSON pointer finds in each item of a list.
fn each(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items
        .map(|it| it.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn a_sweep_goes_back_and_forth_and_its_report_has_every_trial() {
    let (broker, desk) = (Broker::start(), Desk::new());
    let sweep = format!("{} --sweep rate=100,300 -o a.json", bench(&broker));
    let table = desk.ok(&format!("{sweep} --repeat 2 --histogram-log a.hlog"));
    assert!(
        table.contains("rate=300") && table.contains("Check passed in all 4"),
        "{table}"
    );
    assert_eq!(desk.text("a.hlog").matches("#Round 2 rate=").count(), 2);
    desk.ok(&format!("{sweep} --append"));

    let results = desk.json("a.json");
    let trials = &results["trials"];
    assert_eq!(each(trials, "/round"), json!([1, 1, 2, 2, 3, 3]));
    assert_eq!(
        each(trials, "/outcome/publish_latency/records"),
        json!([10, 30, 30, 10, 10, 30])
    );
    let mut p99s = [1, 2, 5].map(|it| {
        trials[it]["outcome"]["publish_latency"]["p99"]
            .as_f64()
            .unwrap()
    });
    p99s.sort_by(f64::total_cmp);
    assert_eq!(
        results["points"][1]["figures"]["publish_p99"],
        json!({"lowest": p99s[0], "median": p99s[1], "highest": p99s[2]})
    );
    assert_eq!(results["publish_latency"]["p99"], p99s[1]);

    desk.refused(&format!("{sweep} --append --acks all"), "another workload");
    desk.refused(&format!("{sweep} --append --label other"), "cannot append");
    assert_eq!(desk.json("a.json"), results);

    desk.ok("report a.json a.json");
    let chart = desk.text("report/publish-p99-against-rate.svg");
    assert_eq!(chart.matches("<circle").count(), 12);
    let page = desk.text("report/index.html");
    let setup = &results["setup"];
    for part in [
        &*chart,
        "6. rate=300",
        "within the noise",
        setup["machine"].as_str().unwrap(),
        setup["command"].as_str().unwrap(),
        concat!("is Skidway ", env!("CARGO_PKG_VERSION")),
        "skidway.cores=",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn a_sweep_that_fails_keeps_the_trials_before_and_passes_no_threshold() {
    let (broker, desk) = (Broker::start(), Desk::new());
    let sweep = format!("{} --rate 100 --sweep acks=1,all", bench(&broker));
    desk.ok(&format!("{sweep} -o whole.json"));
    desk.refused(
        &format!("{sweep} --before 'mkdir once' -o part.json"),
        "--before command failed",
    );
    let results = desk.json("part.json");
    assert_eq!(results["trials"][0]["outcome"]["check"]["records_read"], 10);
    assert!(results["error"].as_str().unwrap().contains("--before"));
    assert!(
        desk.ok("compare whole.json part.json")
            .contains("Incomplete")
    );
    desk.refused(
        "compare whole.json part.json --threshold 1e9%",
        "the candidate failed",
    );
}

#[test]
fn results_have_each_brokers_settings_and_a_command_that_repeats_them_but_no_secret() {
    let desk = Desk::new();
    let table = desk.ok(&format!(
        "bench {BRIEF} --rate 100 --label 'a <b>' -o a.json --sweep broker.num.partitions=2,3 \
         --override skidway.journal.bytes=1048576 --override ssl.key.password=hunter2 \
         --command-property sasl.password=hunter2 --before ': hunter2'"
    ));
    assert!(!desk.text("a.json").contains("hunter2"));
    let setup = &desk.json("a.json")["setup"];
    assert_eq!(
        each(&setup["brokers"], "/settings/num.partitions"),
        json!(["2", "3"])
    );
    assert_eq!(
        setup["brokers"][0]["settings"]["ssl.key.password"],
        "(hidden)"
    );
    assert!(
        setup["brokers"][0]["disk"]
            .as_str()
            .unwrap()
            .contains(" on ")
    );

    let host = ["io", "io_reason"].map(|it| setup["brokers"][1][it].as_str().unwrap());
    assert!(
        table.contains(&format!("on the {} host ({})", host[0], host[1])),
        "{table}"
    );

    let command = setup["command"].as_str().unwrap();
    assert!(desk.shell(command).errors.contains("SSL_KEY_PASSWORD"));
    fs::remove_file(desk.0.path().join("a.json")).unwrap();
    let said = desk.shell(&format!(
        "SSL_KEY_PASSWORD=a SASL_PASSWORD=b BEFORE=:; {command}"
    ));
    assert_eq!(said.status, 0, "{}", said.errors);
    assert_eq!(desk.json("a.json")["setup"]["command"], command);

    let markup = "<script>\"&\u{1}/../</svg>";
    let text = desk.text("a.json").replace(
        "num.partitions",
        json!(markup).to_string().trim_matches('"'),
    );
    let mut results: Value = serde_json::from_str(&text).unwrap();
    for pointer in [
        "/error",
        "/setup/machine",
        "/setup/brokers/0/version",
        "/setup/brokers/0/io",
    ] {
        *results.pointer_mut(pointer).unwrap() = json!(markup);
    }
    results["trials"][0]["settings"][format!("broker.{markup}")] = json!(markup);
    desk.write("b.json", results);
    desk.ok("report b.json");
    for file in fs::read_dir(desk.0.path().join("report")).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        assert!(!text.contains("<script") && !text.contains("NaN") && !text.contains('\u{1}'));
    }
    assert!(desk.text("report/index.html").contains("a &lt;b&gt;"));
}

#[test]
fn a_topic_is_kept_at_the_address_in_the_client_properties() {
    let (broker, desk) = (Broker::start(), Desk::new());
    let address = format!("bootstrap.servers={}", broker.address);
    desk.write("client.properties", &address);
    for flag in ["config client.properties", &format!("property {address}")] {
        let topic = Topic::unknown().name;
        desk.ok(&format!(
            "bench {BRIEF} --rate 100 --topic {topic} --keep-topic --command-{flag}"
        ));
        assert_eq!(broker.client().describe_topic(&topic).error_code, 0);
    }
    desk.refused("bench --topic t --keep-topic", "a broker that stays");
    for (flags, cause) in [
        ("--sweep broker.num.partitions=1,2", "leave out the address"),
        ("--override num.partitions=1", "leave out the address"),
        ("--sweep producers=1,0", "with producers=0"),
    ] {
        desk.refused(&format!("{} {flags}", bench(&broker)), cause);
    }
}

#[test]
fn a_threshold_fails_what_is_worse_beyond_it_and_beyond_the_noise() {
    let (broker, desk) = (Broker::start(), Desk::new());
    desk.ok(&format!("{} --rate 100 -o run.json", bench(&broker)));
    let trial = |settings: Value, round: usize, rate: f64, p99: f64| {
        let mut outcome = desk.json("run.json");
        outcome["produced"]["records_per_second"] = json!(rate);
        outcome["publish_latency"]["p99"] = json!(p99);
        json!({"settings": settings, "round": round + 1, "outcome": outcome})
    };
    let save = |name, trials: Vec<Value>| {
        let mut results = desk.json("run.json");
        results["trials"] = trials.into();
        desk.write(name, format!("\u{feff}{results:#}").replace('\n', "\r\n"));
    };
    for (name, rates, p99) in [
        ("base", &[99.0, 100.0, 101.0][..], 2.0),
        ("slow", &[89.1, 90.0, 90.9], 2.0),
        ("noisy", &[50.0, 90.0, 160.0], 2.0),
        ("late", &[99.0, 100.0, 101.0], 3.0),
        ("once", &[90.0], 2.0),
    ] {
        let trials = rates.iter().enumerate();
        save(
            name,
            trials
                .map(|(round, rate)| trial(json!({}), round, *rate, p99))
                .collect(),
        );
    }
    // The machine drifts by far more than the difference, which shows only round by round.
    let pairs = [100.0, 200.0, 400.0]
        .into_iter()
        .enumerate()
        .flat_map(|(round, rate)| {
            [("1", rate), ("all", rate * 0.9)]
                .map(|(acks, rate)| trial(json!({"acks": acks}), round, rate, 2.0))
        });
    save("sweep", pairs.collect());

    for (files, threshold, status, verdict) in [
        ("base slow", "5%", 1, "worse"),
        ("base slow", "15%", 0, "worse"),
        ("base slow", "5% --threshold produced=15%", 0, "worse"),
        ("slow base", "5%", 0, "better"),
        ("base noisy", "5%", 0, "within_noise"),
        ("base late", "5%", 1, "within_noise"),
        ("base late", "publish-p50=5%", 0, "within_noise"),
        ("base once", "5%", 1, "noise_unknown"),
        ("sweep", "5%", 1, "worse"),
    ] {
        let said = desk.run(&format!("compare {files} --json --threshold {threshold}"));
        let produced = &serde_json::from_str::<Value>(&said.out).unwrap()["differences"][0];
        assert_eq!(
            (said.status, &produced["verdict"]),
            (status, &json!(verdict)),
            "{files} {threshold}"
        );
    }
    let table = desk.ok("compare base slow");
    assert!(table.contains("-10.0%  -12.0% to -7.9%  worse"), "{table}");
    for (arguments, cause) in [
        ("base slow --threshold 0.05", "expected a percentage"),
        ("base slow --threshold speed=5%", "is not one of"),
        ("base slow --threshold consumed=5%", "do not both have"),
        ("base sweep", "no trials in common"),
        ("base", "must hold a sweep"),
    ] {
        desk.refused(&format!("compare {arguments}"), cause);
    }
}
