//! A bar for each device on a terminal, and a plain line now and then in a log.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use accelkit_model::{Code, Readings, Run, Throttle, Verdict, word};
use accelkit_report::three_digits;
use accelkit_workload::Stage;
use accelkit_workload::burn::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::terminal;

const BAR_STEPS: f64 = 1000.0;
/// Lines in a log start this far apart, and thin out as a run grows long.
const SHORTEST_GAP: Duration = Duration::from_secs(10);
const LONGEST_GAP: Duration = Duration::from_secs(600);

pub struct Display {
    screen: Option<MultiProgress>,
    bars: Vec<ProgressBar>,
    start: Option<Instant>,
    next_line: Duration,
    /// Each result's failures that have been announced: its own, or that of its health with a code.
    announced: HashSet<(usize, Option<Code>)>,
}

impl Display {
    pub fn new() -> Self {
        Self {
            screen: terminal::shows_bars().then(MultiProgress::new),
            bars: Vec::new(),
            start: None,
            next_line: SHORTEST_GAP,
            announced: HashSet::new(),
        }
    }

    pub fn show(&mut self, run: &Run, devices: &[Progress]) {
        let elapsed = self.start.map(|start| start.elapsed()).unwrap_or_else(|| {
            self.open(run, devices);
            Duration::ZERO
        });
        for (index, result) in run.results.iter().enumerate() {
            let (id, label, own) = (result.device.id, result.label(), result.own());
            if own.verdict == Verdict::Fail && self.announced.insert((index, None)) {
                self.say(&format!("{id} {label} failed: {}", own.reason));
            }
            for fault in result.health_faults() {
                if self.announced.insert((index, fault.code)) {
                    self.say(&format!("{id} failed: {}", fault.message));
                }
            }
        }
        for (bar, device) in self.bars.iter().zip(devices) {
            bar.set_position((device.fraction * BAR_STEPS) as u64);
            bar.set_message(status(run, device));
        }
        if self.screen.is_none() && elapsed >= self.next_line {
            self.next_line = elapsed + (elapsed / 4).clamp(SHORTEST_GAP, LONGEST_GAP);
            for device in devices.iter().filter(|device| device.stage != Stage::Ended) {
                let percent = 100.0 * device.fraction;
                self.say(&format!("{} {percent:.0}% {}", device.device, status(run, device)));
            }
        }
    }

    fn open(&mut self, run: &Run, devices: &[Progress]) {
        self.start = Some(Instant::now());
        for device in devices {
            let result = run.results.iter().find(|result| result.device.id == device.device);
            if let Some(result) = result {
                self.say(&format!("Testing {} ({})", device.device, result.device.name));
            }
        }
        run.failures.iter().for_each(|it| self.say(&format!("failed: {}", it.message)));
        let Some(screen) = &self.screen else { return };
        let width = devices.iter().map(|it| it.device.to_string().len()).max().unwrap_or(0);
        let style =
            ProgressStyle::with_template("{prefix} [{bar:10.cyan}] {percent:>3}% {wide_msg}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        for device in devices {
            let bar = screen.add(ProgressBar::new(BAR_STEPS as u64).with_style(style.clone()));
            self.bars.push(bar.with_prefix(format!("{:width$}", device.device)));
        }
    }

    pub fn say(&self, line: &str) {
        match &self.screen {
            Some(screen) => screen.suspend(|| terminal::say(line)),
            None => terminal::say(line),
        }
    }

    pub fn clear(self) {
        self.bars.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn status(run: &Run, progress: &Progress) -> String {
    let own = || run.results.iter().filter(|result| result.device.id == progress.device);
    let label = progress.label;
    let failed = if own().any(|result| result.verdict == Verdict::Fail) { "FAILED " } else { "" };
    let figure = |value: Option<f64>| value.map_or_else(|| "-".to_owned(), three_digits);
    let doing = match (progress.stage, own().find(|result| result.label() == label)) {
        (Stage::Starting, _) => "starting".to_owned(),
        (Stage::Preparing | Stage::Agreeing, _) => format!("{label} preparing"),
        (Stage::Proving, _) => format!("{label} proving the inputs"),
        (Stage::Holding, _) => format!("{label} holding a pattern"),
        (Stage::WarmingUp, _) => format!("{label} warming up"),
        (Stage::Running, Some(result)) => match &result.memory {
            Some(memory) => format!("{label} {} GB/s", figure(memory.gigabytes_per_second)),
            None if result.precision.is_none() => label.to_owned(),
            None => format!("{label} {} TFLOP/s", figure(result.tflops)),
        },
        (Stage::Running | Stage::Ended, _) => "ended".to_owned(),
    };
    // A narrow terminal cuts off the end.
    let running = own().find(|it| it.label() == label && progress.stage == Stage::Running);
    let checked = running.map_or_else(String::new, |it| format!(", {} checked", it.checked));
    format!("{failed}{doing}{}{checked}", conditions(&progress.readings))
}

fn conditions(readings: &Readings) -> String {
    let figures = [
        (readings.temperature_celsius, "°C"),
        (readings.power_watts, "W"),
        (readings.clock_mhz, "MHz"),
    ];
    let figures =
        figures.into_iter().filter_map(|(value, unit)| Some(format!(" {:.0}{unit}", value.ok()?)));
    // The most serious comes first.
    let reasons =
        readings.throttle_reasons.iter().flatten().rev().filter(|it| **it != Throttle::Idle);
    figures.chain(reasons.map(|reason| format!(" {}", word(reason)))).collect()
}
