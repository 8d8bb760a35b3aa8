//! Makes text from a client, a broker or a file safe to show on a terminal.

use std::fmt::Write;

/// Spells out control characters other than the tab, and bytes that are not UTF-8. Characters
/// take JSON's notation, so that escaped JSON is still JSON.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders_text =
                matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match character {
                '\t' => text.push('\t'),
                '\n' => text.push_str("\\n"),
                '\r' => text.push_str("\\r"),
                _ if character.is_control() || reorders_text => {
                    let _ = write!(text, "\\u{:04x}", u32::from(character));
                }
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// For a message, which a list of thousands would bury.
pub fn first_of<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 10;
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(MOST).map(|item| item.to_string()));
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn only_what_a_terminal_would_obey_is_escaped() {
        assert_eq!(
            escape("grüße\t消费 \"a\\b\"".as_bytes()),
            "grüße\t消费 \"a\\b\""
        );
        assert_eq!(escape(b"\x1b[2J\r\n\x7f\xff"), r"\u001b[2J\r\n\u007f\xff");
        assert_eq!(escape("\u{9b}\u{202e}".as_bytes()), r"\u009b\u202e");
    }
}
