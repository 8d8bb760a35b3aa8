//! `--format`: a pattern for each record, with kcat's letters.

use std::borrow::Cow;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::batch::Record;
use crate::cli::json_record::JsonBytes;
use crate::cli::output::Output;
use crate::cli::time::format_moment;
use crate::tools::client::TopicPartition;

#[derive(Clone)]
pub struct Template(Vec<Part>);

#[derive(Clone)]
enum Part {
    Text(String),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Date,
    Deliveries,
    Key(Encoding),
    Value(Encoding),
    KeySize,
    ValueSize,
    Headers,
    Header(String),
}

#[derive(Clone, Copy)]
enum Encoding {
    Plain,
    Hex,
    Base64,
    Json,
}

impl Template {
    pub fn parse(mut rest: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some(position) = rest.find(['%', '\\']) {
            parts.push(Part::Text(rest[..position].into()));
            let mut characters = rest[position..].chars();
            let code = (characters.next().unwrap_or_default(), characters.next());
            rest = characters.as_str();
            parts.push(match code {
                ('\\', Some('n')) => Part::Text("\n".into()),
                ('\\', Some('r')) => Part::Text("\r".into()),
                ('\\', Some('t')) => Part::Text("\t".into()),
                ('\\', Some('0')) => Part::Text("\0".into()),
                (sign, Some(same)) if sign == same => Part::Text(sign.into()),
                ('%', Some('t')) => Part::Topic,
                ('%', Some('p')) => Part::Partition,
                ('%', Some('o')) => Part::Offset,
                ('%', Some('T')) => Part::Timestamp,
                ('%', Some('d')) => Part::Date,
                ('%', Some('D')) => Part::Deliveries,
                ('%', Some('k')) => Part::Key(Encoding::take(&mut rest)?),
                ('%', Some('s' | 'v')) => Part::Value(Encoding::take(&mut rest)?),
                ('%', Some('K')) => Part::KeySize,
                ('%', Some('S' | 'V')) => Part::ValueSize,
                ('%', Some('h')) => Part::Headers,
                ('%', Some('H')) => {
                    let named = rest.strip_prefix('{').and_then(|it| it.split_once('}'));
                    let name;
                    (name, rest) = named.ok_or("%H needs a header's name, as in %H{trace-id}")?;
                    Part::Header(name.into())
                }
                (sign, letter) => {
                    return Err(format!(
                        "{sign}{} means nothing; there are %t %p %o %T %d %D %k %s %K %S %h %H{{NAME}} %% \
                         \\n \\r \\t \\0 and \\\\",
                        String::from_iter(letter)
                    ));
                }
            });
        }
        parts.push(Part::Text(rest.into()));
        Ok(Self(parts))
    }

    /// The sizes are those of `stored`, and the rest is from `shown`.
    pub fn print(
        &self,
        partition: &TopicPartition,
        stored: &Record,
        shown: &Record,
        deliveries: Option<i16>,
        output: &mut Output,
    ) -> Result<()> {
        let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        for part in &self.0 {
            match part {
                Part::Text(text) => output.separator(text),
                Part::Topic => output.text(&partition.topic),
                Part::Partition => output.text(partition.partition),
                Part::Offset => output.text(shown.offset),
                Part::Timestamp => output.text(shown.timestamp),
                Part::Date => output.text(format_moment(shown.timestamp).unwrap_or_default()),
                Part::Deliveries => deliveries.map_or(Ok(()), |count| output.text(count)),
                Part::Key(encoding) => output.bytes(&encoding.apply(shown.key)?),
                Part::Value(encoding) => output.bytes(&encoding.apply(shown.value)?),
                Part::KeySize => output.text(size(stored.key)),
                Part::ValueSize => output.text(size(stored.value)),
                Part::Headers => {
                    let pair = |(key, value): (&[u8], Option<&[u8]>)| {
                        [key, b"=", value.unwrap_or(b"NULL")].concat()
                    };
                    output.bytes(&Vec::from_iter(shown.headers.map(pair)).join(&b','))
                }
                Part::Header(name) => {
                    let named = shown.headers.filter(|(key, _)| *key == name.as_bytes());
                    output.bytes(named.last().and_then(|it| it.1).unwrap_or_default())
                }
            }?;
        }
        Ok(())
    }
}

impl Encoding {
    /// A word in braces must be one of these. Any other brace is text.
    fn take(rest: &mut &str) -> Result<Self, String> {
        let braced = rest.strip_prefix('{').and_then(|it| it.split_once('}'));
        let is_word = |text: &str| !text.is_empty() && text.chars().all(char::is_alphanumeric);
        let Some((word, after)) = braced.filter(|it| is_word(it.0)) else {
            return Ok(Self::Plain);
        };
        *rest = after;
        match word {
            "hex" => Ok(Self::Hex),
            "base64" => Ok(Self::Base64),
            "json" => Ok(Self::Json),
            _ => Err(format!("{{{word}}} is not {{hex}}, {{base64}} or {{json}}")),
        }
    }

    fn apply(self, bytes: Option<&[u8]>) -> Result<Cow<'_, [u8]>> {
        let present = bytes.unwrap_or_default();
        Ok(match self {
            Self::Plain => present.into(),
            Self::Hex => {
                let digits = present.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                (digits.map(|digit| b"0123456789abcdef"[usize::from(digit)])).collect()
            }
            Self::Base64 => STANDARD.encode(present).into_bytes().into(),
            Self::Json => serde_json::to_vec(&bytes.map(JsonBytes::from))?.into(),
        })
    }
}
