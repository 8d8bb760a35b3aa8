//! Java's `.properties` format, in which Kafka's broker and client settings are kept.

use super::{ConfigError, Settings};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Reads a file's bytes. The last of a repeated key wins, and blanks around a value are dropped.
pub fn parse(bytes: &[u8]) -> Result<Settings, ConfigError> {
    let text = decode(bytes);
    let mut lines = text
        .split('\n')
        .map(|line| line.trim_start_matches(BLANKS))
        .zip(1..);
    let mut settings = Settings::new();
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = String::new();
        let mut part = first;
        while let Some(continued) = without_continuation(part) {
            line.push_str(continued);
            part = lines.next().map_or("", |(next, _)| next);
        }
        line.push_str(part);
        let (key, value) = split(&line);
        let bad_escape =
            || ConfigError(format!("line {number}: \\u needs four hexadecimal digits"));
        let value = unescape(value).ok_or_else(bad_escape)?;
        settings.insert(
            unescape(key).ok_or_else(bad_escape)?,
            value.trim_matches(BLANKS).into(),
        );
    }
    Ok(settings)
}

/// A file's text, with `\n` for every kind of line end. It is UTF-16 if a byte order mark says so,
/// UTF-8 if it is valid, and otherwise Latin-1 as in Java.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => text.into(),
            Err(_) => rest.iter().copied().map(char::from).collect(),
        },
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn without_continuation(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    line.strip_suffix('\\').filter(|_| backslashes % 2 == 1)
}

fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let key_end = line.find(|character| {
        let ends = !escaped && (matches!(character, '=' | ':') || BLANKS.contains(&character));
        escaped = !escaped && character == '\\';
        ends
    });
    let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

fn unescape(text: &str) -> Option<String> {
    // Escapes name UTF-16 units, two of which may make one character.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let add_digit =
                        |unit: u32, _| Some(unit * 16 + characters.next()?.to_digit(16)?);
                    units.push((0..4).try_fold(0, add_digit)? as u16);
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}
