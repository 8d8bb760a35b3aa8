//! Clients that hold up the others.

use super::scene::Scene;
use super::verdict::{Cause, Verdict, mib};
use crate::metrics::flight::Usage;
use crate::tools::loadgen::breakdown::{MIB, figure, percent, time};

/// Bytes a second that can keep a disk or a core from others.
pub const HEAVY: f64 = 16.0 * MIB;

fn is_reading_a_backlog(usage: &Usage) -> bool {
    usage.disk_read > usage.time / 4 && usage.bytes_out > usage.bytes_in
}

pub fn backlog_reader(scene: &Scene) -> Option<Verdict> {
    let clients = scene
        .clients()
        .rows
        .into_iter()
        .filter(|it| it.1.disk_read > 0);
    let (client, usage) = clients.max_by_key(|(_, usage)| usage.disk_read)?;
    let rate = usage.bytes_out as f64 / scene.seconds();
    (rate >= HEAVY && is_reading_a_backlog(&usage)).then(|| {
        let waited = time(usage.disk_read as f64 / 1e3);
        (Cause::BacklogReader.says(format!("Client {client:?} read a backlog from the disk.")))
            .since(format!(
                "It was sent {}, and its fetches spent {waited} reading.",
                mib(rate)
            ))
            .blaming(client)
    })
}

/// One whose part of some load is most of it, and far more than all clients usually bring.
pub fn noisy_client(scene: &Scene) -> Option<Verdict> {
    type Load = (fn(&Usage) -> u64, f64, f64, fn(f64) -> String);
    let (clients, usual) = (scene.clients(), scene.usual);
    let loads: [Load; 3] = [
        (
            |it| it.check,
            usual.check_nanoseconds,
            2e8,
            |it| format!("{} of checking a second", time(it / 1e3)),
        ),
        (Usage::bytes, usual.bytes, HEAVY, mib),
        (
            |it| it.requests,
            usual.requests,
            5000.0,
            |it| format!("{} requests a second", figure(it)),
        ),
    ];
    loads.into_iter().find_map(|(amount, usual, least, show)| {
        let (client, usage) = clients.rows.iter().max_by_key(|(_, usage)| amount(usage))?;
        let (own, all) = (amount(usage) as f64, amount(&clients.total()) as f64);
        let rate = own / scene.seconds();
        if own < 0.6 * all || rate < least.max(3.0 * usual) {
            return None;
        } else if is_reading_a_backlog(usage) {
            return backlog_reader(scene);
        }
        let verdict =
            Cause::NoisyClient.says(format!("Client {client:?} loaded the broker heavily."));
        let usual =
            (usual > 0.0).then(|| format!("All clients together usually bring {}.", show(usual)));
        let brought = format!(
            "It brought {}, which was {} of all.",
            show(rate),
            percent(own, all)
        );
        Some(verdict.blaming(client).since(brought).since(usual))
    })
}
