//! Time against kernels for both tools, on logarithmic axes, one panel for each split mode.

use crate::{KERNEL_COUNTS, Measured, Row};

const PANEL_WIDTH: f64 = 430.0;
const HEIGHT: f64 = 350.0;
/// The drawing area within a panel.
const LEFT: f64 = 65.0;
const RIGHT: f64 = 410.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = 295.0;
/// From a millisecond up.
const TIME_LABELS: [&str; 7] = ["1 ms", "10 ms", "0.1 s", "1 s", "10 s", "100 s", "1000 s"];

/// Each panel has one row for each of [`KERNEL_COUNTS`].
pub fn svg(panels: &[&[Row]]) -> String {
    let width = PANEL_WIDTH * panels.len() as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{HEIGHT}' \
         font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    for (index, rows) in panels.iter().enumerate() {
        let shift = PANEL_WIDTH * index as f64;
        svg += &format!("<g transform='translate({shift})'>\n{}", axes(rows[0].mode));
        svg += &curve("sycl-post-link", "#d55e00", TOP + 18.0, rows.iter().map(|row| row.stock));
        svg += &curve("fatlink", "#0072b2", TOP + 36.0, rows.iter().map(|row| Some(row.ours)));
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

fn x(kernels: usize) -> f64 {
    let [first, .., last] = KERNEL_COUNTS.map(|count| count as f64);
    LEFT + (RIGHT - LEFT) * (kernels as f64 / first).ln() / (last / first).ln()
}

fn y(seconds: f64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * (seconds * 1e3).log10() / (TIME_LABELS.len() - 1) as f64
}

fn text(x: f64, y: f64, style: &str, text: &str) -> String {
    format!("<text x='{x:.0}' y='{y:.0}' {style}>{text}</text>\n")
}

fn axes(title: &str) -> String {
    let (middle, centred) = ((LEFT + RIGHT) / 2.0, "text-anchor='middle'");
    let mut svg = text(middle, TOP - 15.0, &format!("{centred} font-weight='bold'"), title);
    svg += &text(middle, BOTTOM + 42.0, centred, "kernels");
    for (power, label) in (-3..).zip(TIME_LABELS) {
        let y = y(10f64.powi(power));
        svg += &format!("<path d='M{LEFT} {y:.1}H{RIGHT}' stroke='#ddd'/>\n");
        svg += &text(LEFT - 8.0, y + 4.0, "text-anchor='end'", label);
    }
    for count in KERNEL_COUNTS {
        svg += &text(x(count), BOTTOM + 20.0, centred, &count.to_string());
    }
    svg
}

fn curve(
    name: &str,
    colour: &str,
    legend_y: f64,
    runs: impl Iterator<Item = Option<Measured>>,
) -> String {
    let mut svg = text(LEFT + 8.0, legend_y, &format!("fill='{colour}'"), name);
    let mut points = String::new();
    for (count, run) in KERNEL_COUNTS.into_iter().zip(runs) {
        let Some(run) = run else { continue };
        let (x, y) = (x(count), y(run.cost.seconds));
        points += &format!("{x:.1},{y:.1} ");
        svg += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}'/>\n");
    }
    svg + &format!("<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='2'/>\n")
}
