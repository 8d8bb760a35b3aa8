//! The metrics of the partitions that this node leads for others.

use super::cores::Cores;
use super::exposition::Exposition;
use crate::metadata::{Image, Topic};

pub fn write(out: &mut Exposition, cores: &Cores, image: &Image, node: i32) -> Result<(), String> {
    let below_minimum = |topic: &Topic| {
        let led = topic.partitions.iter().filter(|state| state.leader == node);
        led.filter(|state| state.isr.len() < topic.min_isr(state))
            .count()
    };
    let count: usize = image.topics().map(|topic| below_minimum(topic)).sum();
    let help = "Partitions that this node leads, with too few replicas in sync for acks=all.";
    out.gauge("skidway_under_min_isr_partitions", help)
        .sample(&[], count);

    let answers = cores.ask(|shard| async move {
        let logs = shard.logs();
        let lag = logs.iter().filter_map(|log| log.follower_lag()).max();
        let replicas = &shard.replicas;
        (replicas.shrinks.get(), replicas.expansions.get(), lag)
    })?;
    let help = "Followers that left the in-sync set of a partition that this node leads.";
    out.counter("skidway_isr_shrinks_total", help)
        .sample(&[], answers.iter().map(|core| core.0).sum::<u64>());
    out.counter("skidway_isr_expansions_total", "Followers that joined one.")
        .sample(&[], answers.iter().map(|core| core.1).sum::<u64>());
    let lag = answers.iter().filter_map(|core| core.2).max();
    let help = "The most records that a follower lacks of a partition that this node leads.";
    out.gauge("skidway_follower_lag_records", help)
        .sample(&[], lag.unwrap_or(0));
    Ok(())
}
