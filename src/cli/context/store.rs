//! The directory of saved connections: a properties file for each, and one that names the current.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::cli::output::joined;
use crate::config::Settings;

const SUFFIX: &str = ".properties";
const CURRENT: &str = "current";

pub struct Store(PathBuf);

pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let is_valid = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.len() <= 100
        && text.chars().all(is_plain);
    (is_valid.then(|| text.into())).ok_or("expected a name of letters, digits, '.', '_' and '-'")
}

impl Store {
    pub fn find() -> Result<Self> {
        let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let base = given.filter(|path| path.is_absolute());
        let base = base.or_else(|| Some(std::env::home_dir()?.join(".config")));
        let base = base.context("there is no place for contexts: set HOME or XDG_CONFIG_HOME")?;
        Ok(Self(base.join("skidway")))
    }

    pub fn names(&self) -> Result<Vec<String>> {
        let entries = match std::fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {:?}", self.0))?,
        };
        let name = |entry: std::fs::DirEntry| {
            parse_name(entry.file_name().to_str()?.strip_suffix(SUFFIX)?).ok()
        };
        let mut names = Vec::from_iter(entries.flatten().filter_map(name));
        names.sort();
        Ok(names)
    }

    /// The file of a context that exists.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let names = self.names()?;
        ensure!(
            names.iter().any(|known| known == name),
            "there is no context '{name}'{}; `skidway context save {name}` makes it",
            match names.is_empty() {
                true => String::new(),
                false => format!(", only {}", joined(&names, ", ")),
            }
        );
        Ok(self.0.join(format!("{name}{SUFFIX}")))
    }

    /// A user who cannot look into the directory, as under another's HOME, has none.
    pub fn current(&self) -> Result<Option<String>> {
        let path = self.0.join(CURRENT);
        if !path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
        let name = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
        Ok((!name.is_empty()).then_some(name))
    }

    pub fn set_current(&self, name: Option<&str>) -> Result<()> {
        let text = name.map(|name| format!("{name}\n")).unwrap_or_default();
        self.write(CURRENT, &text).map(drop)
    }

    pub fn save(&self, name: &str, settings: &Settings) -> Result<PathBuf> {
        self.write(&format!("{name}{SUFFIX}"), &as_properties(settings))
    }

    /// The file is never half written, and never open to another user.
    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        let write = || {
            let mut directories = std::fs::DirBuilder::new();
            directories.recursive(true).mode(0o700).create(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {path:?}"))?;
        Ok(path)
    }
}

/// In ASCII, so that Kafka's tools read it the same.
fn as_properties(settings: &Settings) -> String {
    let mut text = String::new();
    for (name, value) in settings {
        for (part, special, end) in [(name, "\\ =:#!", '='), (value, "\\", '\n')] {
            for unit in part.encode_utf16() {
                let _ = match u8::try_from(unit).map(char::from) {
                    Ok(character) if special.contains(character) => write!(text, "\\{character}"),
                    Ok(character @ ' '..='~') => write!(text, "{character}"),
                    _ => write!(text, "\\u{unit:04x}"),
                };
            }
            text.push(end);
        }
    }
    text
}

#[test]
fn what_is_saved_reads_back_the_same() {
    let pairs = [
        ("sasl.password", "=a\\b #ü🪵\nline\\"),
        ("#odd name:", "x"),
        ("empty", ""),
    ];
    let settings = Settings::from(pairs.map(|(name, value)| (name.into(), value.into())));
    let read = crate::config::properties::parse(as_properties(&settings).as_bytes());
    assert_eq!(read.unwrap(), settings);
}
