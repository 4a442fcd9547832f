//! Gathers events in any order, and sums them up as a profile.

use std::collections::HashMap;
use std::hash::Hash;

use accelkit_model::{Code, Problem, counted, plain};

use super::attribution::{self, Series};
use super::document::{Kind, Profile, ProfiledDevice, Row, Source};
use super::events::{Executed, Launch, Span, SpanKind};
use super::names::{CopyKind, kernel_name, kind_of};
use super::timeline::{Category, Label, MOST_EVENTS, Timeline, Track};
use super::timing::{row_of, seconds};
use crate::import::Interner;

/// Of each sort.
const MOST_KEPT: usize = 20_000_000;
const MOST_ROWS: usize = 100_000;
const MOST_DEVICES: usize = 1024;

/// A text that the trace has taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Kernel(Name),
    Copy(CopyKind),
}

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub work: Work,
    /// As [`Trace::device`] gave it.
    pub device: u32,
    pub stream: u64,
    /// That of its launch, or 0.
    pub correlation: u32,
    pub start: i64,
    pub nanos: u64,
    /// Of a copy, or 0 if that is not known.
    pub bytes: u64,
}

#[derive(Debug)]
struct Tally {
    work: Work,
    device: u32,
    /// Of the copies whose size is known.
    bytes: u64,
    sized_nanos: u64,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub devices: Vec<ProfiledDevice>,
    names: Interner<u8>,
    tallies: Vec<Tally>,
    rows: HashMap<(Work, u32), u32>,
    /// These two number what one process has, and go on counting in the next.
    streams: Numbering<(u32, u64)>,
    threads: Numbering<u64>,
    executed: Vec<Executed>,
    /// Where the current process begins in `executed` and in `ranges`.
    earlier: [usize; 2],
    launches: Vec<Launch>,
    ranges: Vec<Span>,
    operators: Vec<Span>,
    by_range: Series,
    by_operator: Series,
    has_ranges: bool,
    beyond_limits: u64,
}

#[derive(Debug)]
struct Numbering<T> {
    known: HashMap<T, u32>,
    /// Events come in long runs of one key.
    last: Option<(T, u32)>,
    count: u32,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { known: HashMap::new(), last: None, count: 0 }
    }
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn of(&mut self, key: T) -> u32 {
        if let Some((_, number)) = self.last.filter(|(last, _)| *last == key) {
            return number;
        }
        let number = *self.known.entry(key).or_insert(self.count);
        self.count += u32::from(number == self.count);
        self.last = Some((key, number));
        number
    }

    fn forget(&mut self) {
        *self = Self { count: self.count, ..Self::default() };
    }
}

impl Trace {
    pub fn kernel(&mut self, symbol: &str) -> Work {
        Work::Kernel(Name(self.names.intern(kernel_name(symbol).as_bytes())))
    }

    /// Of a range or an operator. A step's number, as in `ProfilerStep#12`, is left out.
    pub fn label(&mut self, text: &str) -> Name {
        let numbered = text.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix('#');
        let text = numbered.filter(|stem| !stem.is_empty() && !text.ends_with('#')).unwrap_or(text);
        Name(self.names.intern(plain(text).as_bytes()))
    }

    pub fn device(&mut self, id: &str) -> u32 {
        self.devices.iter().take(MOST_DEVICES).position(|it| it.id == id).unwrap_or_else(|| {
            if self.devices.len() < MOST_DEVICES {
                self.devices
                    .push(ProfiledDevice { id: id.to_owned(), ..ProfiledDevice::default() });
                return self.devices.len() - 1;
            }
            MOST_DEVICES
        }) as u32
    }

    pub fn add(&mut self, activity: Activity) {
        let Activity { work, device, stream, correlation, start, nanos, bytes } = activity;
        let row = self.rows.get(&(work, device)).copied().unwrap_or(self.tallies.len() as u32);
        if self.executed.len() == MOST_KEPT
            || row as usize == MOST_ROWS
            || device as usize >= self.devices.len()
            || nanos > Executed::LONGEST
        {
            self.beyond_limits += 1;
            return;
        }
        if row as usize == self.tallies.len() {
            self.rows.insert((work, device), row);
            self.tallies.push(Tally { work, device, bytes: 0, sized_nanos: 0 });
        }
        if bytes > 0 {
            let tally = &mut self.tallies[row as usize];
            tally.bytes = tally.bytes.saturating_add(bytes);
            tally.sized_nanos = tally.sized_nanos.saturating_add(nanos);
        }
        let stream = self.streams.of((device, stream)) as u16;
        self.executed.push(Executed::new(start, nanos, stream, correlation, row));
    }

    pub fn add_launch(&mut self, correlation: u32, thread: u64, time: i64) {
        if self.launches.len() == MOST_KEPT {
            self.beyond_limits += 1;
            return;
        }
        let thread = self.threads.of(thread);
        self.launches.push(Launch { time, correlation, thread, device_nanos: 0, device: None });
    }

    pub fn add_span(&mut self, kind: SpanKind, name: Name, thread: u64, [start, end]: [i64; 2]) {
        let spans = if kind == SpanKind::Range { &mut self.ranges } else { &mut self.operators };
        if spans.len() == MOST_KEPT {
            self.beyond_limits += 1;
            return;
        }
        spans.push(Span {
            start,
            end: end.max(start),
            name: name.0,
            thread: self.threads.of(thread),
        });
    }

    /// What is added from now on has threads, streams and correlations of its own.
    pub fn end_process(&mut self) {
        let Self { names, tallies, launches, .. } = self;
        let (work, ranges) =
            (&self.executed[self.earlier[0]..], &mut self.ranges[self.earlier[1]..]);
        attribution::join(launches, work, |row| tallies[row as usize].device);
        attribution::sort(ranges);
        attribution::to_ranges(launches, ranges, names, &mut self.by_range);
        self.has_ranges |= !ranges.is_empty();
        if !self.operators.is_empty() {
            attribution::sort(&mut self.operators);
            attribution::to_operators(launches, &self.operators, names, &mut self.by_operator);
        }
        self.launches = Vec::new();
        self.earlier = [self.executed.len(), self.ranges.len()];
        self.streams.forget();
        self.threads.forget();
    }

    fn text(&self, name: u32) -> String {
        String::from_utf8_lossy(self.names.get(name)).into_owned()
    }

    fn name_of(&self, work: Work) -> String {
        match work {
            Work::Kernel(name) => self.text(name.0),
            Work::Copy(kind) => <&str>::from(kind).to_owned(),
        }
    }

    /// The caller adds what it knows, and [concludes](Profile::conclude).
    pub fn into_profile(mut self, source: Source, keeps_timeline: bool) -> Profile {
        self.end_process();
        let mut profile = Profile::empty(source);
        let [by_range, by_operator] =
            [&mut self.by_range, &mut self.by_operator].map(std::mem::take);
        profile.ranges = if self.has_ranges { self.rows_of(by_range) } else { Vec::new() };
        profile.operators = self.rows_of(by_operator);
        profile.cpu_operators = self.cpu_operators();
        self.executed.sort_unstable_by_key(|it| it.start);
        profile.window_seconds = self.note_idle_times();
        profile.timeline = keeps_timeline.then(|| self.timeline());
        let (copies, kernels) = self.work_rows();
        (profile.kernels, profile.copies) = (kernels, Some(copies));
        profile.devices = self.devices;
        profile.devices.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
        if self.beyond_limits > 0 {
            let message =
                format!("{} lay beyond a profile's limits", counted(self.beyond_limits, "event"));
            profile.problems.push(Problem::new(
                Code::DroppedRecords,
                message,
                "Profile a shorter run.",
            ));
        }
        profile
    }

    fn rows_of(&self, series: Series) -> Vec<Row> {
        let row = |((name, device), mut calls): ((u32, u32), Vec<u64>)| {
            row_of(&self.text(name), &self.devices[device as usize].id, &mut calls, |nanos| *nanos)
        };
        series.into_iter().take(MOST_ROWS).map(row).collect()
    }

    fn cpu_operators(&mut self) -> Vec<Row> {
        let mut operators = std::mem::take(&mut self.operators);
        attribution::keep_own_times(&mut operators);
        operators.sort_unstable_by_key(|span| (span.name, span.start));
        let alike = operators.chunk_by_mut(|a, b| a.name == b.name).take(MOST_ROWS);
        alike.map(|calls| row_of(&self.text(calls[0].name), "cpu", calls, Span::nanos)).collect()
    }

    /// Returns the window.
    fn note_idle_times(&mut self) -> Option<f64> {
        let (first, last) =
            (self.executed.first()?.start, self.executed.iter().map(Executed::end).max()?);
        // For each device: until when it was busy, its idle time, and the longest stretch of that.
        let mut states = vec![(first, 0u64, 0u64); self.devices.len()];
        let mut wait = |device: usize, [start, end]: [i64; 2]| {
            let (until, idle, longest) = &mut states[device];
            let gap = start.max(*until).abs_diff(*until);
            (*until, *idle, *longest) = (end.max(*until), *idle + gap, gap.max(*longest));
        };
        for it in &self.executed {
            wait(self.tallies[it.row as usize].device as usize, [it.start, it.end()]);
        }
        (0..self.devices.len()).for_each(|device| wait(device, [last; 2]));
        for (device, (_, idle, longest)) in self.devices.iter_mut().zip(states) {
            device.busy_seconds = Some(seconds(last.abs_diff(first) - idle));
            (device.idle_seconds, device.longest_idle_seconds) =
                (Some(seconds(idle)), Some(seconds(longest)));
        }
        Some(seconds(last.abs_diff(first)))
    }

    /// The copies, and the kernels.
    fn work_rows(&mut self) -> (Vec<Row>, Vec<Row>) {
        let (mut executed, mut rows) =
            (std::mem::take(&mut self.executed), (Vec::new(), Vec::new()));
        executed.sort_unstable_by_key(|it| (it.row, it.start));
        for calls in executed.chunk_by_mut(|a, b| a.row == b.row) {
            let Tally { work, device, bytes, sized_nanos } = self.tallies[calls[0].row as usize];
            let row = row_of(
                &self.name_of(work),
                &self.devices[device as usize].id,
                calls,
                Executed::nanos,
            );
            match work {
                Work::Kernel(_) => rows.1.push(Row { kind: Some(kind_of(&row.name)), ..row }),
                Work::Copy(_) => rows.0.push(Row {
                    kind: Some(Kind::Copy),
                    bytes: (bytes > 0).then_some(bytes),
                    bytes_per_second: (sized_nanos > 0)
                        .then(|| bytes as f64 / seconds(sized_nanos)),
                    ..row
                }),
            }
        }
        rows
    }

    fn timeline(&mut self) -> Timeline {
        attribution::sort(&mut self.ranges);
        let on_devices = self.executed.iter().take(MOST_EVENTS).map(|it| {
            let Tally { work, device, .. } = self.tallies[it.row as usize];
            let category =
                if matches!(work, Work::Copy(_)) { Category::Copy } else { Category::Kernel };
            (it.start, it.nanos(), (Some(device), it.stream().into()), (category, work))
        });
        let on_host = self.ranges.iter().take(MOST_EVENTS).map(|it| {
            (
                it.start,
                it.nanos(),
                (None, it.thread),
                (Category::Range, Work::Kernel(Name(it.name))),
            )
        });
        let (mut on_devices, mut on_host) = (on_devices.peekable(), on_host.peekable());
        let in_order = std::iter::from_fn(|| {
            let next_start = on_devices.peek().map_or(i64::MAX, |it| it.0);
            on_host.next_if(|it| it.0 <= next_start).or_else(|| on_devices.next())
        });
        let (mut timeline, mut origin) = (Timeline::default(), None);
        let (mut tracks, mut labels) = (Numbering::default(), Numbering::default());
        for (start, nanos, place @ (device, number), label @ (category, work)) in
            in_order.take(MOST_EVENTS)
        {
            let (track, name) = (tracks.of(place), labels.of(label));
            if track as usize == timeline.tracks.len() {
                let name =
                    format!("{} {number}", if device.is_some() { "stream" } else { "thread" });
                let device = device.map(|at| self.devices[at as usize].id.clone());
                timeline.tracks.push(Track { device, name });
            }
            if name as usize == timeline.names.len() {
                timeline.names.push(Label { name: self.name_of(work), category });
            }
            timeline.events.push((
                track,
                name,
                start.abs_diff(*origin.get_or_insert(start)),
                nanos,
            ));
        }
        timeline.omitted = (self.executed.len() + self.ranges.len() - timeline.events.len()) as u64;
        timeline
    }
}
