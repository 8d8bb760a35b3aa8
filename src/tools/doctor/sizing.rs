//! What a start would make of the machine's cores, memory, open files and volume.

use super::{Checked, amount, judged};
use crate::daemon::{Cores, Machine, Sizing};

const FEW_CONNECTIONS: usize = 10_000;

/// Adds what the last step has lowered, or warns of.
fn reported(sizing: &mut Sizing, seen: String) -> Checked {
    let seen = Vec::from_iter([seen].into_iter().chain(sizing.notices.drain(..))).join("; ");
    let warnings = std::mem::take(&mut sizing.warnings);
    judged(seen, (!warnings.is_empty()).then(|| warnings.join("; ")))
}

pub fn cores(sizing: &mut Sizing, cores: &Cores) -> Checked {
    let mut seen = format!("{} in use", cores.cpus.len());
    if cores.are_pinned {
        let list = Vec::from_iter(cores.cpus.iter().map(usize::to_string)).join(",");
        seen += &format!(" ({list})");
    }
    reported(sizing, seen)
}

pub fn memory(sizing: &mut Sizing, machine: &Machine, cores: usize) -> Checked {
    sizing.fit_memory(cores)?;
    let (ceiling, all) = (
        amount(sizing.memory_in_use(cores)),
        amount(machine.memory()),
    );
    reported(
        sizing,
        format!("buffers and caches may take {ceiling} of {all}"),
    )
}

pub fn open_files(sizing: &mut Sizing, cores: usize) -> Checked {
    let shares = sizing.share_descriptors(cores)?;
    sizing.notices.clear();
    let (segments, connections) = (shares.segments, shares.connections);
    judged(
        format!("room for {connections} connections and {segments} open segments"),
        (connections < FEW_CONNECTIONS)
            .then_some("for more, raise `ulimit -Hn` or systemd's LimitNOFILE"),
    )
}

pub fn volume(sizing: &mut Sizing, machine: &Machine, cores: usize) -> Checked {
    sizing.fit_volume(cores)?;
    reported(
        sizing,
        machine.volume.map_or("of unknown size".into(), amount),
    )
}
