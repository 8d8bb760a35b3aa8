//! How far apart two sets of trials are, and how much of that may be chance.
//!
//! Noise multiplies figures rather than adds to them, so this works on their logarithms. From ten
//! trials on, the highest and the lowest tenth are left out (Yuen's test), so that a few spoilt
//! ones neither move nor hide a difference. With fewer, that is Welch's test.

use serde::Serialize;

/// Histograms keep three significant figures, so trials that agree exactly are not exact.
const LEAST_NOISE: f64 = 0.001;
/// Stands in for zero, which has no logarithm.
const LEAST_VALUE: f64 = 1e-4;

/// In percent of the baseline.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub percent: f64,
    /// Where the true change lies, with 95% confidence. One trial cannot tell.
    pub interval: Option<(f64, f64)>,
}

/// The middle of some logarithms.
struct Estimate {
    mean: f64,
    /// Of the mean.
    variance: f64,
    degrees_of_freedom: f64,
}

impl Estimate {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let kept = &values[values.len() / 10..values.len() - values.len() / 10];
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let clamped = |value: &f64| value.max(kept[0]).min(kept[kept.len() - 1]);
        let winsorized = Vec::from_iter(values.iter().map(clamped));
        let (middle, count) = (mean(&winsorized), kept.len() as f64);
        let squares: f64 = winsorized.iter().map(|it| (it - middle).powi(2)).sum();
        Self {
            mean: mean(kept),
            variance: squares / (count * (count - 1.0)),
            degrees_of_freedom: count - 1.0,
        }
    }

    fn into_change(self) -> Change {
        let percent = |logarithm: f64| 100.0 * logarithm.exp_m1();
        let interval = (self.degrees_of_freedom >= 1.0).then(|| {
            let noise = students_t(self.degrees_of_freedom) * self.variance.sqrt();
            let noise = noise.max(LEAST_NOISE);
            (percent(self.mean - noise), percent(self.mean + noise))
        });
        Change {
            percent: percent(self.mean),
            interval,
        }
    }
}

fn logarithm(value: &f64) -> f64 {
    value.max(LEAST_VALUE).ln()
}

/// The figure that a change starts from or leads to. There must be a value.
pub fn typical(values: &[f64]) -> f64 {
    Estimate::of(values.iter().map(logarithm)).mean.exp()
}

impl Change {
    /// Each side must have a value.
    pub fn between(baseline: &[f64], candidate: &[f64]) -> Self {
        let sides = [baseline, candidate].map(|it| Estimate::of(it.iter().map(logarithm)));
        let variance = sides[0].variance + sides[1].variance;
        let fewest = sides[0].degrees_of_freedom.min(sides[1].degrees_of_freedom);
        let weights = (sides.iter()).map(|it| it.variance.powi(2) / it.degrees_of_freedom);
        Estimate {
            mean: sides[1].mean - sides[0].mean,
            variance,
            degrees_of_freedom: match fewest >= 1.0 {
                true => (variance.powi(2) / weights.sum::<f64>()).max(fewest),
                false => 0.0,
            },
        }
        .into_change()
    }

    /// For trials that ran side by side, so that the machine's slow changes cancel.
    pub fn of_pairs(pairs: &[(f64, f64)]) -> Self {
        let ratios = (pairs.iter()).map(|(before, after)| logarithm(after) - logarithm(before));
        Estimate::of(ratios).into_change()
    }
}

/// The 97.5th percentile of Student's distribution, to within 0.2% at whole degrees of freedom.
fn students_t(degrees: f64) -> f64 {
    const FIRST: [f64; 8] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306];
    match FIRST.get(degrees as usize - 1..=degrees as usize) {
        Some(&[at, next]) => at + (next - at) * degrees.fract(),
        _ => 1.96 + 2.372 / degrees + 3.1 / degrees.powi(2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// About 5% of noise, and now and then a trial at half the speed.
    fn trial(random: &mut fastrand::Rng, middle: f64, spoilt: f64) -> f64 {
        let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        middle * (0.05 * normal).exp() * if random.f64() < spoilt { 0.5 } else { 1.0 }
    }

    fn covers(change: Change, percent: f64) -> bool {
        let (low, high) = change.interval.unwrap();
        (low..=high).contains(&percent)
    }

    #[test]
    fn students_t_is_the_tables() {
        for (degrees, t) in [(1.0, 12.706), (7.0, 2.365), (8.0, 2.306), (30.0, 2.042)] {
            assert!((students_t(degrees) / t - 1.0).abs() < 0.002, "{degrees}");
        }
    }

    #[test]
    fn the_interval_holds_the_true_change_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [3, 5, 20] {
            let covered = (0..1000).filter(|_| {
                let [before, after] = [100.0, 110.0].map(|middle| {
                    Vec::from_iter((0..count).map(|_| trial(&mut random, middle, 0.0)))
                });
                covers(Change::between(&before, &after), 10.0)
            });
            let covered = covered.count();
            assert!((930..=985).contains(&covered), "{covered} with {count}");
        }
    }

    #[test]
    fn pairs_show_a_small_change_through_drift_and_spoilt_trials() {
        let mut random = fastrand::Rng::with_seed(2);
        let pairs = Vec::from_iter((0..400).map(|round| {
            let machine = 100.0 + f64::from(round);
            let before = trial(&mut random, machine, 0.03);
            (before, trial(&mut random, machine * 0.97, 0.03))
        }));
        let change = Change::of_pairs(&pairs);
        assert!(covers(change, -3.0) && !covers(change, 0.0), "{change:?}");
        let (before, after): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        assert!(covers(Change::between(&before, &after), 0.0));
    }

    #[test]
    fn one_trial_has_no_noise_and_equal_trials_have_a_little() {
        let change = Change::between(&[100.0], &[150.0, 150.0]);
        assert_eq!((change.percent.round(), change.interval), (50.0, None));
        assert!(covers(Change::between(&[1.0, 1.0], &[1.0005, 1.0005]), 0.0));
        assert!(covers(Change::between(&[0.0, 0.0], &[0.0, 0.0]), 0.0));
    }
}
