//! The metrics of scrubbing and mending.

use super::catalogue::*;
use super::cores::Cores;
use super::exposition::Exposition;
use crate::host;
use crate::metadata::Image;

pub fn write(out: &mut Exposition, cores: &Cores, image: &Image) -> Result<(), String> {
    let answers = cores.ask(|shard| async move {
        let alarms = &shard.replicas.store.alarms;
        let counts = [&alarms.scrubbed_bytes, &alarms.found, &alarms.mended].map(|it| it.get());
        (counts, shard.scrub.progress.get())
    })?;
    for (index, metric) in [SCRUB_BYTES, DAMAGE_FOUND, DAMAGE_MENDED]
        .into_iter()
        .enumerate()
    {
        out.add(
            metric,
            &[],
            answers.iter().map(|core| core.0[index]).sum::<u64>(),
        );
    }
    out.add(
        SCRUB_PERIOD,
        &[],
        image.config().scrub_period_ms as f64 / 1e3,
    );
    if let Some(progress) = answers.iter().find_map(|core| core.1) {
        let age_ms = host::now_ms().since(progress.scrubbed_since_ms).max(0);
        out.add(SCRUB_AGE, &[], age_ms as f64 / 1e3);
        out.add(SCRUB_PROGRESS, &[], progress.ratio);
    }
    Ok(())
}
