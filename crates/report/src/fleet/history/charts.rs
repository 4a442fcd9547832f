//! Each trend as a line from run to run, beside the median of the card's peers.

use accelkit_model::word;
use maud::{Markup, html};

use super::document::{History, Observation, Trend};
use super::sheets::day;

const MOST_CHARTS: usize = 60;
const LEFT: f64 = 52.0;
const RIGHT: f64 = 384.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 136.0;

impl History {
    pub(in crate::fleet) fn charts(&self) -> Option<Markup> {
        (!self.trends.is_empty()).then(|| {
            html! {
                ul.legend {
                    li { i.bad {} "the card, a point for each run" }
                    li { i.grey {} "the median of its model" }
                    li { i.faint.soft {} "moved" }
                }
                div.charts { @for trend in self.trends.iter().take(MOST_CHARTS) { (chart(trend)) } }
            }
        })
    }
}

/// The axis spans the values and not zero, since a few percent are what is to be seen.
fn chart(trend: &Trend) -> Markup {
    let Trend { host, device, name, unit, runs, .. } = trend;
    let values = || runs.iter().flat_map(|run| [Some(run.value), run.peers]).flatten();
    let [low, high] = [f64::min, f64::max].map(|pick| values().fold(trend.now, pick));
    let x = |at: f64| LEFT + (RIGHT - LEFT) * at / (runs.len() - 1) as f64;
    let y = |value: f64| BOTTOM + (TOP - BOTTOM) * (value - low) / (high - low).max(f64::EPSILON);
    let line = |value: fn(&Observation) -> Option<f64>| -> String {
        let point = |(at, run)| Some(format!("{:.1},{:.1} ", x(at as f64), y(value(run)?)));
        runs.iter().enumerate().filter_map(point).collect()
    };
    let title = format!("{host} {device}: {name}{}{unit}", if unit.is_empty() { "" } else { ", " });
    html! { figure {
        figcaption { (title) }
        svg viewBox="0 0 400 160" role="img" aria-label=(title) {
            @for value in [low, high] {
                path.grid d=(format!("M{LEFT} {:.1}H{RIGHT}", y(value))) {}
                text.y x=(LEFT - 6.0) y=(format!("{:.1}", y(value) + 4.0)) { (trend.shown(value)) }
            }
            text.start x=(LEFT) y=(BOTTOM + 18.0) { (day(runs[0].place.started)) }
            text.y x=(RIGHT) y=(BOTTOM + 18.0) { (day(runs[runs.len() - 1].place.started)) }
            @for (at, two) in runs.windows(2).enumerate().filter(|(_, two)| two[0].place.slot() != two[1].place.slot()) {
                polyline.faint.soft points=(format!("{0:.1},{TOP} {0:.1},{BOTTOM}", x(at as f64 + 0.5))) {
                    title { "from " (two[0].place) " to " (two[1].place) }
                }
            }
            polyline.grey points=(line(|run| run.peers)) {}
            polyline class=(word(trend.tone())) points=(line(|run| Some(run.value))) {}
        }
    } }
}
