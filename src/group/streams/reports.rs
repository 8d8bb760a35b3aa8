//! How far the members say that their tasks' state has come. It is kept in memory only.

use std::collections::BTreeMap;

use crate::group::Step;
use crate::group::budget::Growth;
use crate::protocol::messages::{StreamsGroupHeartbeatRequest, TaskOffset};

/// An estimate of the memory behind an entry. Its text comes on top.
const ENTRY_BYTES: usize = 64;

#[derive(Clone, Default)]
pub struct Report {
    pub offsets: Vec<TaskOffset>,
    pub end_offsets: Vec<TaskOffset>,
}

#[derive(Default)]
pub struct Reports {
    by_member: BTreeMap<String, Report>,
    bytes: usize,
}

impl Report {
    fn bytes(&self, id: &str) -> usize {
        let all = self.offsets.iter().chain(&self.end_offsets);
        let each = all.map(|it| ENTRY_BYTES + it.subtopology_id.len());
        ENTRY_BYTES + id.len() + each.sum::<usize>()
    }
}

impl Reports {
    /// A report is only a hint, so one that there is no room for is dropped.
    pub fn take(&mut self, request: &StreamsGroupHeartbeatRequest, step: &Step) {
        let (id, offsets, ends) = (
            &request.member_id,
            &request.task_offsets,
            &request.task_end_offsets,
        );
        if offsets.is_none() && ends.is_none() {
            return;
        }
        let old = self.forget(id).unwrap_or_default();
        let old_bytes = old.bytes(id);
        let new = Report {
            offsets: offsets.clone().unwrap_or(old.offsets),
            end_offsets: ends.clone().unwrap_or(old.end_offsets),
        };
        let growth = new.bytes(id).saturating_sub(old_bytes);
        if step.budget.admit(Growth::NewMemberOrOffset, growth).is_ok() {
            self.bytes += new.bytes(id);
            self.by_member.insert(id.clone(), new);
        }
    }

    pub fn forget(&mut self, id: &str) -> Option<Report> {
        let report = self.by_member.remove(id)?;
        self.bytes -= report.bytes(id);
        Some(report)
    }

    pub fn of(&self, id: &str) -> Option<&Report> {
        self.by_member.get(id)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
