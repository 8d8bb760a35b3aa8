//! Holds the manual to the code: its generated tables, its links, and the files that it names.
//!
//! `WRITE_MANUAL=1 cargo test --lib manual` writes the generated parts afresh.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

pub fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        let cells = cells.map(|cell| cell.replace('|', "\\|"));
        format!("| {} |\n", cells.join(" | ").replace("|  |", "| |"))
    };
    let head = line(titles.map(String::from)) + &"|---".repeat(N) + "|\n";
    head + &String::from_iter(rows.map(line))
}

/// Checks that each named part of a page in `docs` has this text.
pub fn generate<'a>(page: &str, parts: impl IntoIterator<Item = (&'a str, String)>) {
    let path = Path::new(ROOT).join("docs").join(page);
    let written = fs::read_to_string(&path).unwrap();
    let mut right = written.clone();
    for (name, text) in parts {
        let mark = format!("<!-- generated: {name} -->\n");
        let start = right
            .find(&mark)
            .unwrap_or_else(|| panic!("{page} lacks {mark}"))
            + mark.len();
        let length = right[start..]
            .find("<!-- end -->")
            .expect("the part has an end");
        right.replace_range(start..start + length, &format!("\n{text}\n"));
    }
    if std::env::var_os("WRITE_MANUAL").is_some() {
        return fs::write(path, right).unwrap();
    }
    assert!(
        written == right,
        "docs/{page} is stale: run WRITE_MANUAL=1 cargo test --lib manual"
    );
}

/// Each with its text, less the blocks of code.
fn pages() -> Vec<(PathBuf, String)> {
    let blocks = Regex::new("(?s)```.*?```").unwrap();
    let entries = ["", "docs", "results"].map(|it| fs::read_dir(Path::new(ROOT).join(it)).unwrap());
    let paths = entries.into_iter().flatten().map(|it| it.unwrap().path());
    let read = |path: PathBuf| {
        let text = blocks
            .replace_all(&fs::read_to_string(&path).unwrap(), "")
            .into_owned();
        (path, text)
    };
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(read)
        .collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let as_anchor = |line: &str| {
        let title = line
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let text = fs::read_to_string(page).unwrap();
    text.lines()
        .any(|line| line.starts_with('#') && as_anchor(line) == anchor)
}

#[test]
fn every_link_and_every_named_file_exists() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let named = Regex::new(r"`((?:src|tests|scripts|packaging)/[\w./-]*)[` ]").unwrap();
    let mut missing = Vec::new();
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let has_anchor = |anchor: regex_lite::Match| has_heading(&target, anchor.as_str());
            if !(target.exists() && found.get(2).is_none_or(has_anchor)) {
                missing.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
        for found in named.captures_iter(&text) {
            if !Path::new(ROOT).join(&found[1]).exists() {
                missing.push(format!("{}: {}", page.display(), &found[1]));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_troubleshooting_page_has_an_entry_for_each_alert_and_for_no_other() {
    let names = |file: &str, pattern: &str| {
        let text = fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
        let pattern = Regex::new(pattern).unwrap();
        BTreeSet::from_iter(pattern.captures_iter(&text).map(|it| it[1].to_owned()))
    };
    let alerts = names("packaging/monitoring/alerts.yml", r"\balert: *(\w+)");
    let entries = names(
        "docs/troubleshooting.md",
        r"(?m)^### (Skidway\w+)\n\n[^#\s]",
    );
    let unmatched = &alerts ^ &entries;
    assert!(!alerts.is_empty() && unmatched.is_empty(), "{unmatched:?}");
}
