//! The structure of the source: imports point down the floors, and only the host knows glommio.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top down. A module may import those of its own floor, and of any below.
const FLOORS: &[&[&str]] = &[
    &["lib", "main", "cli", "tools", "simulation", "fuzzing"],
    &["daemon"],
    &["node"],
    &["server"],
    &["shard", "scrub"],
    &["coordinator", "replication"],
    &["controller", "peer"],
    &["partition"],
    &["storage"],
    &["group", "share", "txn", "metadata"],
    &["security", "quota", "config", "metrics", "logging"],
    &["host"],
    &["protocol", "batch", "checksum", "ids", "terminal", "manual"],
];

fn floor(module: &str) -> Option<usize> {
    FLOORS.iter().position(|floor| floor.contains(&module))
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap();
    let within = |path: PathBuf| match path.is_dir() {
        true => files(&path),
        false => Vec::from_iter(path.to_str().unwrap().ends_with(".rs").then_some(path)),
    };
    (paths.flat_map(|entry| within(entry.unwrap().path()))).collect()
}

/// The modules that `code` reaches through the crate's root, from a file `depth` modules below it.
fn imports(code: &str, depth: usize) -> Vec<&str> {
    let mut found = Vec::new();
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for rest in code.split(&root).skip(1) {
            found.push(first_word(rest.trim_start_matches('{')));
            let mut open = 0;
            for (at, character) in rest.char_indices() {
                open += i32::from(character == '{') - i32::from(character == '}');
                match (open, character) {
                    (0, _) => break,
                    (1, ',') => found.push(first_word(&rest[at + 1..])),
                    _ => {}
                }
            }
        }
    }
    found
}

fn first_word(text: &str) -> &str {
    let mut words = (text.trim_start()).split(|it: char| !it.is_alphanumeric() && it != '_');
    words.next().unwrap()
}

/// `file` is relative to `src`.
fn faults(file: &str, text: &str) -> Vec<String> {
    let path = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let modules = Vec::from_iter(path.split('/'));
    let Some(own) = floor(modules[0]) else {
        return vec![format!("{file} is on no floor")];
    };
    let lines = text.lines().filter(|it| !it.trim_start().starts_with("//"));
    let code = Vec::from_iter(lines).join("\n");
    let mut faults = Vec::new();
    if modules[0] != "host" && (code.contains("glommio::") || code.contains("use glommio")) {
        faults.push(format!("{file} imports glommio"));
    }
    // A test may drive its subject from above.
    if !(modules[1..].iter()).any(|name| ["tests", "simulation"].contains(name)) {
        let shipped = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut above = imports(shipped, modules.len());
        above.retain(|module| floor(module).is_some_and(|other| other < own));
        faults.extend(above.iter().map(|it| format!("{file} imports {it}")));
    }
    faults
}

#[test]
fn imports_point_down_and_only_the_host_imports_glommio() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let found = files(&source).into_iter().flat_map(|path| {
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap();
        faults(file, &fs::read_to_string(&path).unwrap())
    });
    let found = Vec::from_iter(found);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_way_to_write_an_import_is_seen() {
    for code in [
        "use crate::shard::Shard;",
        "use crate::{host::{a, b}, shard};",
        "use crate::{\n    shard::Shard,\n    host,\n};",
        "fn f() { crate::shard::owner() }",
        "use super::super::shard;",
    ] {
        let found = faults("storage/log.rs", code);
        assert_eq!(found, ["storage/log.rs imports shard"], "{code}");
        assert!(faults("server/dispatch.rs", code).is_empty(), "{code}");
    }
    assert_eq!(faults("server/mod.rs", "use glommio::net;").len(), 1);
    assert_eq!(faults("attic/mod.rs", "").len(), 1);
}
