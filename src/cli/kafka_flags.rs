//! The flags of Kafka's tools that have nothing to act on here, and Java's ways to spell the rest.

use std::ffi::OsString;

use clap::Command;
use clap::error::ErrorKind;

use super::output::notice;

/// The subcommands that stand in for one of Kafka's tools.
const TOOLS: [&str; 8] = [
    "acls", "configs", "consume", "dump", "groups", "produce", "topics", "users",
];

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// The result would not be what was asked for.
    Refuse,
    /// It only tunes Java's client, or asks for what happens anyway.
    Skip,
    SkipWithValue,
}
use Treatment::*;

const AT_ONCE: &str = "records are sent as soon as a batch is full or the input pauses";
const RETRIES: &str = "a request is retried for default.api.timeout.ms, with growing pauses";
const NO_ZOOKEEPER: &str = "there is no ZooKeeper; use --bootstrap-server";
const NO_CONTROLLER: &str = "every node takes these requests; use --bootstrap-server";
const NO_QUOTAS: &str = "this command has no quotas, nor settings of clients";
const SEE_QUOTAS: &str = "`skidway quotas` takes it";
const NO_DECODER: &str = "those records cannot be decoded here; --print-data-log shows their bytes";

#[rustfmt::skip]
const FLAGS: &[(&str, &str, Treatment, &str)] = &[
    ("acls", "authorizer", Refuse, NO_ZOOKEEPER),
    ("acls", "authorizer-properties", Refuse, NO_ZOOKEEPER),
    ("acls", "bootstrap-controller", Refuse, NO_CONTROLLER),
    ("acls", "zk-tls-config-file", Refuse, NO_ZOOKEEPER),
    ("configs", "bootstrap-controller", Refuse, NO_CONTROLLER),
    ("configs", "client", Refuse, SEE_QUOTAS),
    ("configs", "client-defaults", Refuse, SEE_QUOTAS),
    ("configs", "client-metrics", Refuse, NO_QUOTAS),
    ("configs", "force", Skip, "nothing is asked"),
    ("configs", "ip", Refuse, SEE_QUOTAS),
    ("configs", "ip-defaults", Refuse, SEE_QUOTAS),
    ("configs", "user-defaults", Refuse, SEE_QUOTAS),
    ("configs", "zk-tls-config-file", Refuse, NO_ZOOKEEPER),
    ("consume", "enable-systest-events", Refuse, "it serves Kafka's own system tests"),
    ("consume", "new-consumer", Skip, "there is no other consumer"),
    ("consume", "zookeeper", Refuse, NO_ZOOKEEPER),
    ("dump", "cluster-metadata-decoder", Refuse, NO_DECODER),
    ("dump", "max-message-size", SkipWithValue, "batches of any size are read"),
    ("dump", "remote-log-metadata-decoder", Refuse, NO_DECODER),
    ("groups", "new-consumer", Skip, "there is no other consumer"),
    ("groups", "zookeeper", Refuse, NO_ZOOKEEPER),
    ("produce", "max-block-ms", SkipWithValue, RETRIES),
    ("produce", "max-memory-bytes", SkipWithValue, AT_ONCE),
    ("produce", "metadata-expiry-ms", SkipWithValue, "leaders are looked up again after an error"),
    ("produce", "retry-backoff-ms", SkipWithValue, RETRIES),
    ("produce", "socket-buffer-size", SkipWithValue, "the kernel sizes the socket's buffers"),
    ("produce", "timeout", SkipWithValue, AT_ONCE),
    ("topics", "delete-config", Refuse, "use `skidway configs --alter --delete-config`"),
    ("topics", "disable-rack-aware", Skip, "the brokers place the replicas"),
    ("topics", "partition-size-limit-per-response", SkipWithValue, "one answer has all partitions"),
];

/// Flags that Kafka's tools pass over beside one of these actions, and that tutorials have there.
/// Only those belong here that ask for what the action does anyway.
#[rustfmt::skip]
const NEEDLESS: &[(&str, &str, &[&str])] = &[
    ("configs", "all", &["alter"]),
    ("groups", "all-groups", &["list"]),
    ("groups", "all-topics", &["list", "describe", "delete"]),
    ("groups", "dry-run", &["list", "describe"]),
    ("groups", "execute", &["list", "describe", "delete", "delete-offsets"]),
];

/// The process's arguments, as clap is to see them.
pub fn translate(
    command: fn() -> Command,
    arguments: impl Iterator<Item = OsString>,
) -> Result<Vec<OsString>, clap::Error> {
    let mut arguments = arguments.peekable();
    let mut translated = Vec::from_iter(arguments.by_ref().take(2));
    let tool = (translated.get(1)).and_then(|name| TOOLS.into_iter().find(|tool| name == tool));
    let Some(tool) = tool else {
        translated.extend(arguments);
        return Ok(translated);
    };
    let mut command = command();
    command.build();
    let command = (command.find_subcommand_mut(tool)).expect("each of TOOLS is a subcommand");
    while let Some(mut argument) = arguments.next_if(|argument| argument != "--") {
        let text = argument.to_string_lossy().into_owned();
        let flag = text.strip_prefix("--").or(text.strip_prefix('-'));
        let name = flag.and_then(|flag| flag.split('=').next()).unwrap_or("");
        match FLAGS.iter().find(|row| (row.0, row.1) == (tool, name)) {
            Some((_, _, Refuse, reason)) => {
                let message = format!("--{name} is not supported: {reason}");
                return Err(command.error(ErrorKind::UnknownArgument, message));
            }
            Some((_, _, treatment, reason)) => {
                if *treatment == SkipWithValue && !text.contains('=') {
                    arguments.next_if(|value| !value.as_encoded_bytes().starts_with(b"--"));
                }
                notice(format_args!("--{name} has no effect: {reason}."));
            }
            None => {
                // Kafka's tools take `-topic` for `--topic`.
                if !text.starts_with("--") && has_flag(command, name) {
                    argument = [OsString::from("-"), argument].into_iter().collect();
                }
                translated.push(argument);
            }
        }
    }
    for (_, flag, actions) in NEEDLESS.iter().filter(|row| row.0 == tool) {
        let place = |name| translated.iter().position(|it| *it == *format!("--{name}"));
        if let Some(needless) = place(flag)
            && let Some(action) = actions.iter().find(|action| place(action).is_some())
        {
            notice(format_args!("--{flag} has no effect beside --{action}."));
            translated.remove(needless);
        }
    }
    translated.extend(arguments);
    Ok(translated)
}

fn has_flag(command: &Command, name: &str) -> bool {
    command.get_arguments().any(|flag| {
        flag.get_long() == Some(name)
            || flag
                .get_all_aliases()
                .is_some_and(|all| all.contains(&name))
    })
}

/// Java's class without its package, or the class that it is nested in.
pub fn simple_name(class: &str) -> &str {
    class.trim().rsplit(['.', '$']).next().unwrap_or_default()
}

#[test]
fn no_flag_is_both_served_and_listed_here() {
    use clap::CommandFactory;
    let mut command = super::CommandLine::command();
    command.build();
    for (tool, name, ..) in FLAGS {
        assert!(TOOLS.contains(tool));
        assert!(!has_flag(command.find_subcommand(tool).unwrap(), name));
    }
}
