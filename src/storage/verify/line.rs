//! A finding as it travels from a running broker, and as `--json` prints it.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::ids::Offset;
use crate::storage::handover::is_own_file;
use crate::storage::names::parse_directory_name;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Line {
    /// The words before the text's first colon.
    pub kind: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// The first and the last of each run that it is about.
    pub offsets: Vec<(Offset, Offset)>,
    pub text: String,
}

impl From<Finding> for Line {
    fn from(finding: Finding) -> Self {
        use Finding::*;
        let (path, runs): (&Path, &[Range<Offset>]) = match &finding {
            DamagedJournal(_) => (Path::new(""), &[]),
            Damage(damage, lost) => (&damage.file, lost),
            Met(damage) => (&damage.file, &[]),
            Unplaced(damage, offsets) => (&damage.file, std::slice::from_ref(offsets)),
            Undecided(path, _, offsets) | Gone(path, offsets) | Difference(path, offsets) => {
                (path, std::slice::from_ref(offsets))
            }
            Note(path, _) | Doubt(path, _) | Marked(path, ..) | Failure(path, _) => (path, &[]),
            OlderValues(path) | SetAside(path) | Mended(path) => (path, &[]),
        };
        // The broker's own files are in the data directory, whatever that is called.
        let is_of_node = matches!(finding, Note(..) | SetAside(_))
            && (path.file_name().and_then(|it| it.to_str())).is_some_and(is_own_file);
        let names = path.iter().rev().take(if is_of_node { 0 } else { 2 });
        let named = (names.filter_map(|name| parse_directory_name(name.to_str()?))).next();
        let text = finding.to_string();
        Self {
            kind: text.split(':').next().unwrap_or_default().into(),
            topic: named.map(|it| it.0.into()),
            partition: named.map(|it| it.1),
            offsets: runs.iter().map(|it| (it.start, it.end - 1)).collect(),
            text,
        }
    }
}
