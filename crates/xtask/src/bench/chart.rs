//! The comparison as two panels of bars, in SVG.

use super::measured::Measured;
use super::number::number;
use super::report::Report;

const WIDTH: usize = 900;
const LABEL_WIDTH: usize = 240;
const PANEL_WIDTH: usize = 330;
const BAR_WIDTH_MAX: f64 = 250.0;
const TOP: usize = 44;
const ROW_HEIGHT: usize = 28;
const WEIR_COLOUR: &str = "#0b7285";
const OTHER_COLOUR: &str = "#adb5bd";

pub fn draw(report: &Report) -> String {
    let shown: Vec<_> = report.scenarios.iter().filter(|scenario| scenario.is_charted).collect();
    let bottom = TOP + shown.len() * ROW_HEIGHT;
    let height = bottom + 36;
    let label = |(row, scenario): (usize, &&Measured)| {
        let label = match scenario.replicas {
            1 => scenario.name.clone(),
            replicas => format!("{}, {replicas} replicas", scenario.name),
        };
        text(LABEL_WIDTH - 12, baseline(row), r#" text-anchor="end""#, &label)
    };
    let footnote = format!("{}; ClickHouse {}", report.machine, report.clickhouse);
    [
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"sans-serif\" font-size=\"13\" fill=\"#212529\">\n\
             <title>Rows a second and CPU per row, by path into ClickHouse</title>\n\
             <rect width=\"{WIDTH}\" height=\"{height}\" fill=\"white\"/>\n"
        ),
        shown.iter().enumerate().map(label).collect(),
        panel(0, "Rows a second (more is better)", &shown, |measured| {
            Some(measured.median.rows_per_second)
        }),
        panel(1, "CPU µs per row (less is better)", &shown, |measured| measured.median.cpu_us),
        text(LABEL_WIDTH, bottom + 20, r##" font-size="11" fill="#6c757d""##, &footnote),
        "</svg>\n".to_owned(),
    ]
    .concat()
}

fn panel(
    position: usize,
    title: &str,
    shown: &[&Measured],
    figure: fn(&Measured) -> Option<f64>,
) -> String {
    let left = LABEL_WIDTH + position * PANEL_WIDTH;
    let largest = shown.iter().filter_map(|scenario| figure(scenario)).fold(0.0, f64::max);
    let bars = shown.iter().enumerate().filter_map(|(row, scenario)| {
        let value = figure(scenario)?;
        let (top, width) = (TOP + row * ROW_HEIGHT, (value / largest * BAR_WIDTH_MAX).max(1.0));
        let colour = if scenario.name == "weir" { WEIR_COLOUR } else { OTHER_COLOUR };
        let label = text(left + width as usize + 6, baseline(row), "", &number(value));
        Some(format!(
            "<rect x=\"{left}\" y=\"{top}\" width=\"{width:.1}\" height=\"20\" fill=\"{colour}\"/>\n{label}"
        ))
    });
    text(left, TOP - 16, r#" font-weight="bold""#, title) + &bars.collect::<String>()
}

fn baseline(row: usize) -> usize {
    TOP + row * ROW_HEIGHT + 15
}

fn text(x: usize, y: usize, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x}\" y=\"{y}\"{attributes}>{content}</text>\n")
}
