//! The value of `sasl.jaas.config`: `some.LoginModule required name="value" ...;`

use anyhow::{Result, bail, ensure};

use super::sasl::Mechanism;
use crate::config::Settings;

/// Returns the options. No error quotes the text, which holds passwords.
pub fn parse(text: &str, mechanism: Mechanism) -> Result<Settings> {
    let module = match mechanism {
        Mechanism::Plain => "org.apache.kafka.common.security.plain.PlainLoginModule",
        Mechanism::Scram(_) => "org.apache.kafka.common.security.scram.ScramLoginModule",
    };
    let tokens = tokens(text)?;
    let [
        Token::Word(class),
        Token::Word(flag),
        options @ ..,
        Token::End,
    ] = &tokens[..]
    else {
        bail!("expected {module} required username=\"...\" password=\"...\"; with its semicolon");
    };
    // Kafka's clients take a name and password from either module.
    let package = class.strip_prefix("org.apache.kafka.common.security.");
    ensure!(
        matches!(
            package,
            Some("plain.PlainLoginModule" | "scram.ScramLoginModule")
        ),
        "the login module must be {module}"
    );
    ensure!(
        ["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_lowercase()),
        "the word `required` must follow the login module"
    );
    let option = |tokens: &[Token]| match tokens {
        [Token::Word(name), Token::Equals, Token::Word(value)] => Ok((name.clone(), value.clone())),
        _ => bail!("expected one login module, with options written name=\"value\""),
    };
    options.chunks(3).map(option).collect()
}

enum Token {
    Word(String),
    Equals,
    End,
}

fn tokens(text: &str) -> Result<Vec<Token>> {
    let mut characters = text.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = characters.next() {
        let mut word = String::new();
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => {
                loop {
                    match characters.next() {
                        None => bail!("a quotation mark is not closed"),
                        Some('\\') => word.extend(characters.next()),
                        Some(character) if character == first => break,
                        Some(character) => word.push(character),
                    }
                }
                tokens.push(Token::Word(word));
            }
            _ if first.is_whitespace() => {}
            _ => {
                word.push(first);
                let in_word = |next: &char| !next.is_whitespace() && !"=;\"'".contains(*next);
                word.extend(std::iter::from_fn(|| characters.next_if(in_word)));
                tokens.push(Token::Word(word));
            }
        }
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings;

    const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

    #[test]
    fn options_may_be_bare_or_in_either_quotes() {
        let text = format!(r#"{MODULE} required  a=b c = 'd"; e' f="g\"h" ;"#);
        let expected = settings(&[("a", "b"), ("c", "d\"; e"), ("f", "g\"h")]);
        assert_eq!(parse(&text, Mechanism::Plain).unwrap(), expected);
    }

    #[test]
    fn mistakes_are_refused_without_quoting_the_password() {
        for text in [
            format!("{MODULE} required password=\"hunter2\""),
            format!("{MODULE} required password=\"hunter2;"),
            format!("{MODULE} password=\"hunter2\";"),
            format!("{MODULE} required hunter2;"),
            "com.example.Other required password=\"hunter2\";".into(),
        ] {
            let message = parse(&text, Mechanism::Plain).unwrap_err().to_string();
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
