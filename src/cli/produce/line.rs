//! How a line of input becomes a record: `[HEADERS<tab>][KEY<tab>]VALUE`.

use anyhow::{Context, Result, bail, ensure};

use super::LINE_BYTES_MAX;
use crate::client::NewRecord;

/// A line without its byte order mark and its line end. `None` at the end of the input.
pub fn content(mut line: &[u8], first: bool) -> Result<Option<&[u8]>> {
    ensure!(
        line.len() <= LINE_BYTES_MAX,
        "it is longer than {LINE_BYTES_MAX} bytes"
    );
    if first {
        line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    }
    let content = line
        .strip_suffix(b"\r\n")
        .or(line.strip_suffix(b"\n"))
        .unwrap_or(line);
    Ok((!line.is_empty()).then_some(content))
}

pub struct LineFormat {
    has_key: bool,
    key_separator: String,
    has_headers: bool,
    headers_delimiter: String,
    headers_separator: String,
    header_key_separator: String,
    null_marker: Option<String>,
    /// A missing separator means a missing part, not an error.
    lenient: bool,
}

type Cut<'a> = (Option<&'a [u8]>, &'a [u8]);

impl LineFormat {
    pub fn new(key_separator: Option<String>, properties: Vec<(String, String)>) -> Result<Self> {
        let mut format = Self {
            has_key: key_separator.is_some(),
            key_separator: key_separator.unwrap_or("\t".into()),
            has_headers: false,
            headers_delimiter: "\t".into(),
            headers_separator: ",".into(),
            header_key_separator: ":".into(),
            null_marker: None,
            lenient: false,
        };
        for (name, value) in properties {
            let flag = || {
                value
                    .parse()
                    .ok()
                    .with_context(|| format!("{name} must be true or false"))
            };
            match name.as_str() {
                "parse.key" => format.has_key = flag()?,
                "parse.headers" => format.has_headers = flag()?,
                "ignore.error" => format.lenient = flag()?,
                "key.separator" => format.key_separator = value,
                "headers.delimiter" => format.headers_delimiter = value,
                "headers.separator" => format.headers_separator = value,
                "headers.key.separator" => format.header_key_separator = value,
                "null.marker" => format.null_marker = Some(value),
                _ => bail!("there is no property '{name}': see --help"),
            }
        }
        let separators = [
            &format.key_separator,
            &format.headers_delimiter,
            &format.headers_separator,
            &format.header_key_separator,
        ];
        ensure!(
            !separators.iter().any(|text| text.is_empty()),
            "a separator cannot be empty"
        );
        Ok(format)
    }

    pub fn parse<'a>(&self, mut line: &'a [u8]) -> Result<NewRecord<'a>> {
        let mut record = NewRecord::default();
        if self.has_headers {
            let mut headers;
            (headers, line) = self.cut(line, &self.headers_delimiter, "the headers")?;
            headers = headers
                .and_then(|text| self.unless_null(text))
                .filter(|text| !text.is_empty());
            while let Some(text) = headers {
                let split = split_once(text, &self.headers_separator);
                let header = split.map_or(text, |split| split.0);
                headers = split.map(|split| split.1);
                record.headers.push(
                    match self.cut(header, &self.header_key_separator, "a header's key")? {
                        (Some(key), value) => (key, self.unless_null(value)),
                        (None, key) => (key, None),
                    },
                );
            }
        }
        if self.has_key {
            (record.key, line) = self.cut(line, &self.key_separator, "the key")?;
            record.key = record.key.and_then(|key| self.unless_null(key));
        }
        record.value = self.unless_null(line);
        Ok(record)
    }

    fn cut<'a>(&self, text: &'a [u8], separator: &str, part: &str) -> Result<Cut<'a>> {
        match split_once(text, separator) {
            Some((front, rest)) => Ok((Some(front), rest)),
            None if self.lenient => Ok((None, text)),
            None => bail!("there is no {separator:?} to end {part}"),
        }
    }

    fn unless_null<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        (self.null_marker.as_ref().map(String::as_bytes) != Some(text)).then_some(text)
    }
}

fn split_once<'a>(text: &'a [u8], separator: &str) -> Option<(&'a [u8], &'a [u8])> {
    let position = text
        .windows(separator.len())
        .position(|window| window == separator.as_bytes())?;
    Some((&text[..position], &text[position + separator.len()..]))
}
