//! The Trace Event files of torch's profiler, from torch 1.8 on.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::io::Read;

use accelkit_model::{Code, Logged, Problem, counted, plain};
use serde::Deserialize;

use super::json_stream::{Cursor, Failure, JsonStream, Stop};
use crate::import::Interner;
use crate::import::file::ReadError;
use crate::profile::document::{Profile, Source};
use crate::profile::events::SpanKind;
use crate::profile::names::CopyKind;
use crate::profile::trace::{Activity, Name, Trace, Work};

/// Each is empty if the event lacks it.
#[derive(Default)]
struct Event<'a> {
    phase: &'a [u8],
    category: &'a [u8],
    name: &'a [u8],
    pid: &'a [u8],
    tid: &'a [u8],
    start: &'a [u8],
    duration: &'a [u8],
    correlation: &'a [u8],
    device: &'a [u8],
    bytes: &'a [u8],
    /// These three are of `[memory]` events.
    device_type: &'a [u8],
    reserved: &'a [u8],
    allocated: &'a [u8],
}

impl<'a> Event<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Result<Self, Stop> {
        let mut event = Self::default();
        cursor.expect(b'{')?;
        while let Some(key) = cursor.key()? {
            if key == b"args" && event.category != b"cpu_op" && cursor.take(b'{')? {
                event.read_arguments(cursor)?;
                continue;
            }
            let value = cursor.value()?;
            match key {
                b"ph" => event.phase = value,
                b"cat" => event.category = value,
                b"name" => event.name = value,
                b"pid" => event.pid = value,
                b"tid" => event.tid = value,
                b"ts" => event.start = value,
                b"dur" => event.duration = value,
                _ => {}
            }
        }
        Ok(event)
    }

    fn read_arguments(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Stop> {
        while let Some(key) = cursor.key()? {
            let value = cursor.value()?;
            match key {
                b"correlation" => self.correlation = value,
                b"device" | b"Device Id" => self.device = value,
                b"bytes" => self.bytes = value,
                b"Device Type" => self.device_type = value,
                b"Total Reserved" => self.reserved = value,
                b"Total Allocated" => self.allocated = value,
                _ => {}
            }
        }
        Ok(())
    }
}

fn whole(digits: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'));
    (1..20).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

/// From microseconds. A float would round those since 1970 to a quarter of one.
fn nanos(text: &[u8]) -> Option<i64> {
    let exact = || {
        let (before, after) = match text.iter().rposition(|&byte| byte == b'.') {
            Some(at) => (&text[..at], &text[at + 1..]),
            None => (text, &b"0"[..]),
        };
        let fraction = whole(after)? * 10u64.pow(3u32.checked_sub(after.len() as u32)?);
        i64::try_from(whole(before)?.checked_mul(1000)?.checked_add(fraction)?).ok()
    };
    exact().or_else(|| {
        let nanos = 1e3 * str::from_utf8(text).ok()?.parse::<f64>().ok()?;
        (nanos.abs() < 9e18).then(|| nanos.round() as i64)
    })
}

fn unescaped(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let decoded =
        text.contains('\\').then(|| serde_json::from_str(&format!("\"{text}\"")).logged());
    decoded.flatten().unwrap_or_else(|| text.into_owned())
}

/// What each distinct text was found to mean.
struct Meanings<T> {
    texts: Interner<u8>,
    meanings: Vec<Option<T>>,
}

impl<T> Default for Meanings<T> {
    fn default() -> Self {
        Self { texts: Interner::default(), meanings: Vec::new() }
    }
}

impl<T: Copy> Meanings<T> {
    fn of(&mut self, text: &[u8], find: impl FnOnce(&str) -> T) -> T {
        let at = self.texts.intern(text) as usize;
        self.meanings.resize(self.texts.count(), None);
        *self.meanings[at].get_or_insert_with(|| find(&unescaped(text)))
    }
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    kernels: Meanings<Work>,
    copies: Meanings<Work>,
    labels: Meanings<Name>,
    devices: Meanings<u32>,
    /// Whether a call of the runtime queues work, and whether that is a kernel.
    calls: Meanings<(bool, bool)>,
    hasher: RandomState,
    device_names: BTreeMap<String, String>,
    peak_bytes: HashMap<u32, u64>,
    kernel_launches: u64,
    without_times: u64,
    problems: Vec<Problem>,
}

pub(super) fn read(from: &mut dyn Read, keeps_timeline: bool) -> Result<Profile, ReadError> {
    let mut reader = Reader::default();
    match reader.read_document(&mut JsonStream::new(from)) {
        Ok(()) => {}
        Err(Failure::CutShort) => reader.lose("the trace is cut short".to_owned()),
        Err(Failure::Other(error)) => return Err(error),
    }
    Ok(reader.into_profile(keeps_timeline))
}

impl Reader {
    fn lose(&mut self, message: String) {
        self.problems.push(Problem::new(Code::DroppedRecords, message, "Record it again."));
    }

    fn read_document(&mut self, stream: &mut JsonStream<'_>) -> Result<(), Failure> {
        if !stream.piece(|cursor| cursor.take(b'{'))? {
            return self.read_events(stream);
        }
        while let Some(key) = stream.piece(|cursor| Ok(cursor.key()?.map(<[u8]>::to_vec)))? {
            match &key[..] {
                b"traceEvents" => self.read_events(stream)?,
                _ => stream.piece(|cursor| cursor.value().map(|value| self.note(&key, value)))?,
            }
        }
        Ok(())
    }

    fn read_events(&mut self, stream: &mut JsonStream<'_>) -> Result<(), Failure> {
        stream.piece(|cursor| cursor.expect(b'['))?;
        while stream.piece(|cursor| match cursor.take(b']')? {
            true => Ok(false),
            false => Event::read(cursor).map(|event| self.add(&event)).map(|()| true),
        })? {}
        Ok(())
    }

    fn note(&mut self, key: &[u8], value: &[u8]) {
        #[derive(Deserialize)]
        struct Properties {
            id: u64,
            name: String,
        }
        let mentions = |words: &str| memchr::memmem::find(value, words.as_bytes()).is_some();
        if key == b"deviceProperties" {
            let listed =
                serde_json::from_slice::<Vec<Properties>>(value).logged().unwrap_or_default();
            self.device_names
                .extend(listed.iter().map(|it| (format!("gpu:{}", it.id), plain(&it.name))));
        } else if matches!(key, b"WARNING" | b"ERROR")
            && ["Dropped ", "Exceeded max"].into_iter().any(mentions)
        {
            self.lose("torch's profiler says that it dropped records".to_owned());
        }
    }

    fn thread(&self, event: &Event<'_>) -> u64 {
        // The runtime's calls have their thread as a signed number, and operators as an unsigned one.
        let number = |text: &[u8]| match text {
            [b'-', digits @ ..] => whole(digits).map(u64::wrapping_neg),
            _ => whole(text),
        };
        let numbered =
            whole(event.pid).zip(number(event.tid)).map(|(pid, tid)| pid << 32 | tid & 0xFFFF_FFFF);
        numbered.unwrap_or_else(|| self.hasher.hash_one((event.pid, event.tid)))
    }

    fn device(&mut self, event: &Event<'_>) -> u32 {
        let number = if event.device.is_empty() { event.pid } else { event.device };
        self.devices.of(number, |number| {
            self.trace.device(&plain(&format!("gpu:{}", number.trim_end_matches(".0"))))
        })
    }

    fn add(&mut self, event: &Event<'_>) {
        if event.phase != b"X" {
            // Type 0 is the CPU.
            if event.name == b"[memory]" && whole(event.device_type).is_some_and(|kind| kind > 0) {
                let (device, bytes) =
                    (self.device(event), whole(event.reserved).max(whole(event.allocated)));
                let peak = self.peak_bytes.entry(device).or_default();
                *peak = bytes.unwrap_or(0).max(*peak);
            }
            return;
        }
        match event.category {
            b"cpu_op" | b"Operator" if !event.name.starts_with(b"ProfilerStep#") => {
                self.add_span(SpanKind::Operator, event);
            }
            b"user_annotation" | b"cpu_op" | b"Operator" => self.add_span(SpanKind::Range, event),
            b"" if event.pid == b"CPU functions" => self.add_span(SpanKind::Operator, event),
            b"kernel" | b"Kernel" => {
                let work = self.kernels.of(event.name, |name| self.trace.kernel(name));
                self.add_work(work, event);
            }
            b"gpu_memcpy" | b"gpu_memset" | b"Memcpy" | b"Memset" => {
                let work = self.copies.of(event.name, |name| Work::Copy(CopyKind::named(name)));
                self.add_work(work, event);
            }
            other
                if other == b"Runtime"
                    || other.ends_with(b"_runtime")
                    || other.ends_with(b"_driver") =>
            {
                self.add_call(event);
            }
            _ => {}
        }
    }

    fn times(&mut self, event: &Event<'_>) -> Option<(i64, u64)> {
        let times = nanos(event.start).zip(nanos(event.duration).and_then(|it| it.try_into().ok()));
        self.without_times += u64::from(times.is_none());
        times
    }

    fn add_span(&mut self, kind: SpanKind, event: &Event<'_>) {
        let Some((start, nanos)) = self.times(event) else { return };
        let (name, thread) =
            (self.labels.of(event.name, |name| self.trace.label(name)), self.thread(event));
        self.trace.add_span(kind, name, thread, [start, start.saturating_add_unsigned(nanos)]);
    }

    fn add_work(&mut self, work: Work, event: &Event<'_>) {
        let Some((start, nanos)) = self.times(event) else { return };
        let (device, stream) = (self.device(event), self.thread(event));
        let [correlation, bytes] =
            [event.correlation, event.bytes].map(|it| whole(it).unwrap_or(0));
        self.trace.add(Activity {
            work,
            device,
            stream,
            correlation: correlation as u32,
            start,
            nanos,
            bytes,
        });
    }

    fn add_call(&mut self, event: &Event<'_>) {
        let (queues_work, is_kernel) = self.calls.of(event.name, |name| {
            let words = ["Launch", "Memcpy", "Memset", "Enqueue", "Append"];
            (words.iter().any(|word| name.contains(word)), name.contains("LaunchKernel"))
        });
        self.kernel_launches += u64::from(is_kernel);
        if let (true, Some(correlation), Some(time)) =
            (queues_work, whole(event.correlation), nanos(event.start))
        {
            self.trace.add_launch(correlation as u32, self.thread(event), time);
        }
    }

    fn into_profile(mut self, keeps_timeline: bool) -> Profile {
        // ROCm numbers its devices differently in the events and in the header.
        let mut names = self.device_names.values();
        let only_name = names.next().filter(|first| names.all(|other| other == *first));
        for (at, device) in (0..).zip(&mut self.trace.devices) {
            device.name = only_name.or(self.device_names.get(&device.id)).cloned();
            device.peak_memory_bytes = self.peak_bytes.get(&at).copied().filter(|&bytes| bytes > 0);
        }
        let mut profile =
            std::mem::take(&mut self.trace).into_profile(Source::Torch, keeps_timeline);
        if self.without_times > 0 {
            self.lose(format!("{} had no valid time", counted(self.without_times, "event")));
        }
        if self.kernel_launches > 0 && profile.kernels.is_empty() {
            let launches = counted(self.kernel_launches, "kernel");
            self.lose(format!("the program launched {launches}, and the trace has none of them"));
        }
        profile.problems.extend(self.problems);
        profile.conclude();
        profile
    }
}
