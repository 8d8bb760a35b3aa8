//! The command line, as it can be shown to anyone and typed again.

use super::is_secret;

/// Their values are shell commands, in which nothing marks a secret.
const HOOKS: [&str; 3] = ["--before", "--after", "--agent"];

pub fn repeating(arguments: impl Iterator<Item = String>) -> String {
    let mut words = vec!["skidway".to_owned()];
    let (mut previous, mut variables) = (String::new(), Vec::new());
    for argument in arguments {
        words.push(match (HOOKS.contains(&&*previous), secret_in(&argument)) {
            (true, _) => variable(&previous, &mut variables),
            (_, Some((before, name))) => {
                format!("{}={}", quoted(before), variable(name, &mut variables))
            }
            _ => quoted(&argument),
        });
        previous = argument;
    }
    words.join(" ")
}

/// What comes before the secret, and its name, in `NAME=VALUE`, `--flag=VALUE` or `--flag=NAME=VALUE`.
fn secret_in(argument: &str) -> Option<(&str, &str)> {
    let mut start = 0;
    for (end, _) in argument.match_indices('=').take(2) {
        let name = argument[start..end].trim();
        if is_secret(name) || HOOKS.contains(&name) {
            return Some((&argument[..end], name));
        }
        start = end + 1;
    }
    None
}

/// The shell refuses to run the command until the variable is set.
fn variable(name: &str, taken: &mut Vec<String>) -> String {
    let name = name.trim_start_matches(|it: char| !it.is_ascii_alphabetic());
    let name = (name.to_ascii_uppercase()).replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    taken.push(name.clone());
    match taken.iter().filter(|it| **it == name).count() {
        1 => format!("\"${{{name}?}}\""),
        number => format!("\"${{{name}_{number}?}}\""),
    }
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
        "--agent=sshpass -p hunter2 ssh a",
        "--agent=sshpass -p hunter2 ssh b",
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
            "--agent=${AGENT?}",
            "--agent=${AGENT_2?}",
        ]
    );
}
