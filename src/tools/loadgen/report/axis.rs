//! Where values fall along a side of a chart, and which of them are marked.

/// No measurement is outside this, but a file may say anything.
const SMALLEST: f64 = 1e-4;
const LARGEST: f64 = 1e12;
const MOST_NAMES: usize = 8;
const CHARACTERS_ALONG: usize = 50;

pub struct Axis {
    /// In ascending order; the first and the last are the ends.
    pub ticks: Vec<(f64, String)>,
    transform: fn(f64) -> f64,
}

impl Axis {
    /// From zero, in steps of 1, 2 or 5 times a power of ten.
    pub fn linear(values: &[f64]) -> Self {
        let largest = values.iter().copied().fold(SMALLEST, f64::max).min(LARGEST);
        let step = round_numbers()
            .find(|step| largest / step <= 6.0)
            .unwrap_or(LARGEST);
        let steps =
            (0..=(largest / step - 1e-9).ceil() as u32).map(|index| f64::from(index) * step);
        Self {
            ticks: steps.map(tick).collect(),
            transform: |value| value,
        }
    }

    pub fn seconds(values: &[f64]) -> Self {
        let mut axis = Self::linear(values);
        axis.ticks
            .iter_mut()
            .for_each(|(_, label)| label.push_str(" s"));
        axis
    }

    pub fn logarithmic(values: &[f64]) -> Self {
        let positive = values
            .iter()
            .filter(|value| **value > 0.0)
            .map(|value| value.clamp(SMALLEST, LARGEST));
        let (least, most) = (
            positive.clone().fold(LARGEST, f64::min),
            positive.fold(SMALLEST, f64::max),
        );
        // Over a wide range, powers of ten are enough.
        let marks = || round_numbers().step_by(if most / least > 300.0 { 3 } else { 1 });
        let low = marks()
            .take_while(|mark| *mark <= least)
            .last()
            .unwrap_or(SMALLEST);
        let high = marks()
            .find(|mark| *mark >= most && *mark > low)
            .unwrap_or(LARGEST);
        Self {
            ticks: marks()
                .filter(|mark| (low..=high).contains(mark))
                .map(tick)
                .collect(),
            transform: |value| value.max(SMALLEST).log10(),
        }
    }

    /// Logarithmic, with labels short enough to stand side by side.
    pub fn rates(values: &[f64]) -> Self {
        let mut axis = Self::logarithmic(values);
        for (value, label) in &mut axis.ticks {
            match *value {
                1e6.. => *label = format!("{}M", (*value / 1e6).round()),
                1e3.. => *label = format!("{}k", (*value / 1e3).round()),
                _ => {}
            }
        }
        axis
    }

    /// The first name is at 0, the next at 1. Of many, only some are shown.
    pub fn names(names: &[&str]) -> Self {
        let step = names.len().div_ceil(MOST_NAMES).max(1);
        let room = CHARACTERS_ALONG / names.len().clamp(1, MOST_NAMES);
        let marks = names.iter().enumerate().step_by(step);
        let marks = marks.map(|(index, name)| (index as f64, super::shortened(name, room)));
        let [start, end] = [-0.5, names.len() as f64 - 0.5].map(|at| (at, String::new()));
        Self {
            ticks: [start].into_iter().chain(marks).chain([end]).collect(),
            transform: |value| value,
        }
    }

    /// Each further nine takes the same width, which gives the tail most of the room.
    pub fn percentiles(_: &[f64]) -> Self {
        let marks = [50.0, 90.0, 99.0, 99.9, 99.99, 99.999].map(|mark| (mark, format!("p{mark}")));
        Self {
            ticks: [(0.0, String::new())].into_iter().chain(marks).collect(),
            transform: |percentile| -(100.0 - percentile).max(1e-9).log10(),
        }
    }

    /// From 0 at the first tick to 1 at the last.
    pub fn share(&self, value: f64) -> f64 {
        let at = |tick: Option<&(f64, String)>| (self.transform)(tick.map_or(0.0, |tick| tick.0));
        let (start, end) = (at(self.ticks.first()), at(self.ticks.last()));
        (((self.transform)(value) - start) / (end - start)).clamp(0.0, 1.0)
    }
}

fn round_numbers() -> impl Iterator<Item = f64> {
    (-4..=13).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)))
}

fn tick(value: f64) -> (f64, String) {
    let label = match value {
        1000.0.. => crate::tools::loadgen::units::count(value.round() as u64),
        _ => ((value * 1e4).round() / 1e4).to_string(),
    };
    (value, label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        for (axis, expected) in [
            (Axis::linear(&[1900.0]), "0 500 1,000 1,500 2,000"),
            (Axis::logarithmic(&[0.3, 4.0]), "0.2 0.5 1 2 5"),
            (Axis::rates(&[3e5, 1.5e6]), "200k 500k 1M 2M"),
            (Axis::logarithmic(&[0.1, 90.0]), "0.1 1 10 100"),
        ] {
            let labels = Vec::from_iter(axis.ticks.into_iter().map(|(_, label)| label));
            assert_eq!(labels.join(" "), expected);
        }
    }

    #[test]
    fn any_number_lands_on_the_chart() {
        for values in [1e-300, 1.0, 1e300].map(|value| [value, -5.0]) {
            for axis in [Axis::linear, Axis::logarithmic, Axis::percentiles] {
                let shares = values.map(|value| axis(&values).share(value));
                assert!(shares.iter().all(|share| (0.0..=1.0).contains(share)));
            }
        }
    }
}
