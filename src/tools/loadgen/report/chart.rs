//! A line chart as SVG, which reads the same in a page and as a file, light or dark.

use std::fmt;

use super::axis::Axis;
use super::{escape, shortened};

const WIDTH: f64 = 560.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 34.0;
const TOP: f64 = 48.0;
const BOTTOM: f64 = 270.0;
const LEGEND_LINE: f64 = 20.0;
/// No font is at hand to measure, so this allows for the larger one of a narrow page.
const CHARACTER_WIDTH: f64 = 8.4;
const LONGEST_NAME: usize = 54;

/// Told apart with any kind of colour vision, and on either background.
const COLOURS: [&str; 6] = [
    "#1f7fd1", "#e06c00", "#12a07a", "#c75fa0", "#a08a00", "#7f8794",
];
const DASHES: [&str; 3] = ["none", "7 4", "2 4"];

const STYLE: &str = ".chart{font:12px system-ui,sans-serif;fill:#57606a}.chart .paper{fill:#fff}\
    .chart .heading{font-size:15px;font-weight:600;fill:#1f2328}.chart .grid{stroke:#e4e7eb}\
    @media(prefers-color-scheme:dark){.chart{fill:#a4adb8}.chart .paper{fill:#161b22}\
    .chart .heading{fill:#e6edf3}.chart .grid{stroke:#30363d}}";

pub struct Chart<'a> {
    pub title: &'a str,
    pub x_axis: &'a dyn Fn(&[f64]) -> Axis,
    pub y_axis: fn(&[f64]) -> Axis,
    pub series: Vec<Series>,
}

#[derive(Default)]
pub struct Series {
    pub name: String,
    /// Chooses the colour, so that a run has the same one everywhere.
    pub index: usize,
    pub points: Vec<(f64, f64)>,
    /// The trials behind the line.
    pub dots: Vec<Dot>,
}

pub struct Dot {
    pub at: (f64, f64),
    pub is_hollow: bool,
}

pub fn colour(index: usize) -> &'static str {
    COLOURS[index % COLOURS.len()]
}

impl Series {
    fn stroke(&self) -> String {
        let dashes = DASHES[self.index / COLOURS.len() % DASHES.len()];
        format!(
            r#"fill="none" stroke="{}" stroke-width="2" stroke-dasharray="{dashes}" stroke-linejoin="round" stroke-linecap="round""#,
            colour(self.index)
        )
    }
}

impl Chart<'_> {
    /// The markup, and where it ends.
    fn legend(&self) -> (String, f64) {
        let (mut markup, mut x, mut y) = (String::new(), LEFT, BOTTOM + 44.0);
        for series in &self.series {
            let name = shortened(&series.name, LONGEST_NAME);
            let width = 40.0 + CHARACTER_WIDTH * name.chars().count() as f64;
            if x > LEFT && x + width > WIDTH {
                (x, y) = (LEFT, y + LEGEND_LINE);
            }
            markup += &format!(r#"<path d="M{x:.0} {}h18" {}/>"#, y - 4.0, series.stroke());
            markup += &format!(
                r#"<text x="{:.0}" y="{y}">{}</text>"#,
                x + 24.0,
                escape(&name)
            );
            x += width;
        }
        (markup, y + 16.0)
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (xs, ys): (Vec<_>, Vec<_>) = self
            .series
            .iter()
            .flat_map(|it| (it.dots.iter().map(|dot| dot.at)).chain(it.points.iter().copied()))
            .unzip();
        let (x_axis, y_axis) = ((self.x_axis)(&xs), (self.y_axis)(&ys));
        let x = |value| LEFT + (RIGHT - LEFT) * x_axis.share(value);
        let y = |value| BOTTOM - (BOTTOM - TOP) * y_axis.share(value);
        let (title, (legend, height)) = (escape(self.title), self.legend());

        write!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img" aria-label="{title}" "#
        )?;
        writeln!(
            out,
            r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"><style>{STYLE}</style>"#
        )?;
        writeln!(
            out,
            r#"<rect class="paper" width="100%" height="100%" rx="8"/>"#
        )?;
        writeln!(out, r#"<text class="heading" x="16" y="26">{title}</text>"#)?;
        let tick = |from_to: String, place: String, anchor, label: &str| {
            let label = escape(label);
            let line = format!(r#"<path class="grid" d="M{from_to}"/>"#);
            format!(r#"{line}<text {place} text-anchor="{anchor}">{label}</text>"#)
        };
        for (value, label) in &y_axis.ticks {
            let line = format!("{LEFT} {:.1}H{RIGHT}", y(*value));
            let place = format!(r#"x="{}" y="{:.1}""#, LEFT - 8.0, y(*value) + 4.0);
            writeln!(out, "{}", tick(line, place, "end", label))?;
        }
        for (value, label) in &x_axis.ticks {
            let line = format!("{:.1} {TOP}V{BOTTOM}", x(*value));
            let place = format!(r#"x="{:.1}" y="{}""#, x(*value), BOTTOM + 18.0);
            writeln!(out, "{}", tick(line, place, "middle", label))?;
        }
        for series in &self.series {
            write!(out, r#"<polyline {} points=""#, series.stroke())?;
            // The first point goes in twice, so that a lone one shows as a dot.
            for (along, value) in series.points.iter().take(1).chain(&series.points) {
                write!(out, "{:.1},{:.1} ", x(*along), y(*value))?;
            }
            writeln!(
                out,
                r#""><title>{}</title></polyline>"#,
                escape(&series.name)
            )?;
            for dot in &series.dots {
                let (colour, x, y) = (colour(series.index), x(dot.at.0), y(dot.at.1));
                let paint = match dot.is_hollow {
                    true => format!(r#"class="paper" stroke="{colour}" stroke-width="1.5""#),
                    false => format!(r#"fill="{colour}" fill-opacity=".6""#),
                };
                writeln!(out, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" {paint}/>"#)?;
            }
        }
        writeln!(out, "{legend}</svg>")
    }
}
