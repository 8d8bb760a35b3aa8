//! The command line, as it can be shown to anyone and typed again.

use super::is_secret;

/// Their values are shell commands, in which nothing marks a secret.
const HOOKS: [&str; 3] = ["--before", "--after", "--agent"];

pub fn repeating(arguments: impl Iterator<Item = String>) -> String {
    let mut words = vec!["skidway".to_owned()];
    let mut previous = String::new();
    for argument in arguments {
        words.push(match HOOKS.contains(&&*previous) {
            true => variable(&previous),
            false => without_secret(&argument),
        });
        previous = argument;
    }
    words.join(" ")
}

/// It may be `NAME=VALUE`, `--flag=VALUE` or `--flag=NAME=VALUE`.
fn without_secret(argument: &str) -> String {
    let mut start = 0;
    for (end, _) in argument.match_indices('=').take(2) {
        let name = argument[start..end].trim();
        if is_secret(name) || HOOKS.contains(&name) {
            return format!("{}={}", quoted(&argument[..end]), variable(name));
        }
        start = end + 1;
    }
    quoted(argument)
}

/// The shell refuses to run the command until the variable is set.
fn variable(name: &str) -> String {
    let name = name.trim_start_matches(|it: char| !it.is_ascii_alphabetic());
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    format!("\"${{{}?}}\"", name.to_ascii_uppercase())
}

fn quoted(word: &str) -> String {
    // An argument cannot hold the one thing that has no quoting, a NUL.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

#[test]
fn secrets_become_variables_and_the_rest_is_quoted() {
    let arguments = [
        "bench",
        "--label=a b",
        "--command-property",
        "sasl.jaas.config=Plain required password=\"hunter2\";",
        "--command-property=ssl.keystore.key=hunter2",
        "--override",
        "ssl.keystore.type=PEM",
        "--before",
        "mysql -phunter2",
        "--after=mysql -phunter2",
    ];
    let command = repeating(arguments.into_iter().map(String::from));
    assert_eq!(
        shlex::split(&command).unwrap()[2..],
        [
            "--label=a b",
            "--command-property",
            "sasl.jaas.config=${SASL_JAAS_CONFIG?}",
            "--command-property=ssl.keystore.key=${SSL_KEYSTORE_KEY?}",
            "--override",
            "ssl.keystore.type=PEM",
            "--before",
            "${BEFORE?}",
            "--after=${AFTER?}",
        ]
    );
}
