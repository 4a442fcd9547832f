//! Reads the files of the traced processes into a trace, and notes what they lack.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use accelkit_report::profile::{Activity, CopyKind, SpanKind, Trace, Work};
use accelkit_tracer::record::{
    self, Api, CHUNK_WORDS, DeviceIdentity, Entry, HEADER_WORDS, MAGIC, Operation, Record, State,
};

/// Gives a device's id and its name.
pub(crate) type Naming<'a> = &'a mut dyn FnMut(Api, &DeviceIdentity) -> (String, Option<String>);

#[derive(Default)]
pub(crate) struct Spools {
    pub trace: Trace,
    pub statuses: BTreeSet<(Api, State, String)>,
    /// Those that this very process was traced by.
    pub own_tracers: BTreeSet<Api>,
    /// Kernels and copies that have no times.
    pub lost: u64,
    /// Records that had no room, or cannot be read.
    pub unwritten: u64,
    /// A process ended while its tracer may have held records that nothing counts.
    pub is_unflushed: bool,
    /// When each device's memory changed, and by how much.
    memory: Vec<(u64, u32, i64)>,
}

#[derive(Default)]
struct Tally {
    promised: u64,
    timed_kernels: u64,
    dropped: u64,
}

#[derive(Default)]
struct Process {
    is_own: bool,
    texts: Vec<String>,
    devices: HashMap<u64, u32>,
    kernels: HashMap<u64, Work>,
    open_ranges: BTreeMap<u64, (u64, u64, u64)>,
    held_bytes: HashMap<(Api, u32), u64>,
    tallies: [Tally; 4],
    awaits_flush: bool,
    last_time: u64,
}

impl Process {
    fn text(&self, number: u64) -> &str {
        self.texts.get(number as usize).map_or("", String::as_str)
    }
}

/// Each tracer counts its launches for itself.
fn correlation_of(api: Api, own: u64) -> u32 {
    if own == 0 { 0 } else { (own << 2 | api as u64) as u32 }
}

impl Spools {
    pub(crate) fn read_folder(folder: &Path, naming: Naming<'_>) -> io::Result<Self> {
        let mut paths =
            folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        let mut spools = Self::default();
        paths.iter().try_for_each(|path| spools.read_file(path, naming))?;
        spools.note_peaks();
        Ok(spools)
    }

    fn read_file(&mut self, path: &Path, naming: Naming<'_>) -> io::Result<()> {
        let own = format!("{}-", std::process::id());
        let is_own =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(own.as_bytes()));
        let (file, mut process) = (File::open(path)?, Process { is_own, ..Process::default() });
        // A process that outlives the command goes on writing.
        for chunk in 0..file.metadata()?.len().div_ceil(8 * CHUNK_WORDS as u64).max(1) {
            let mut bytes = Vec::with_capacity(8 * CHUNK_WORDS);
            (&file).take(8 * CHUNK_WORDS as u64).read_to_end(&mut bytes)?;
            let words: Vec<u64> =
                bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
            let entries = match (chunk, words.split_first_chunk::<HEADER_WORDS>()) {
                (1.., _) => &words,
                (0, Some((&[MAGIC, unwritten], rest))) => {
                    self.unwritten += unwritten;
                    rest
                }
                (0, _) => {
                    self.unwritten += 1;
                    break;
                }
            };
            for entry in record::decode(entries) {
                match entry {
                    Some(Entry::Text(text)) => process.texts.push(text),
                    Some(Entry::Record(record)) => self.add(record, &mut process, naming),
                    None => self.unwritten += 1,
                }
            }
        }
        self.end(process);
        Ok(())
    }

    fn device(&mut self, api: Api, text: u64, process: &mut Process, naming: Naming<'_>) -> u32 {
        process.devices.get(&text).copied().unwrap_or_else(|| {
            let (id, name) = naming(api, &DeviceIdentity::parse(process.text(text)));
            let at = self.trace.device(&id);
            self.trace
                .devices
                .get_mut(at as usize)
                .into_iter()
                .for_each(|it| it.name.clone_from(&name));
            process.devices.insert(text, at);
            at
        })
    }

    fn add(&mut self, record: Record<u64>, process: &mut Process, naming: Naming<'_>) {
        match record {
            Record::Status { api, state: State::Flushed, .. } => {
                process.awaits_flush &= api != Api::Pti
            }
            Record::Status { api, state, text } => {
                self.own_tracers.extend(process.is_own.then_some(api));
                self.statuses.insert((api, state, process.text(text).to_owned()));
            }
            Record::Launch { api, correlation, thread, time, is_kernel } => {
                process.tallies[api as usize].promised += u64::from(is_kernel);
                process.last_time = time.max(process.last_time);
                self.trace.add_launch(correlation_of(api, correlation), thread, time as i64);
            }
            Record::Activity(activity) => self.add_activity(activity, process, naming),
            Record::RangeStart { id, thread, time, name } => {
                _ = process.open_ranges.insert(id, (thread, time, name))
            }
            Record::RangeEnd { id, time } => self.close_range(id, time, process),
            Record::Memory { api, device, time, bytes } => {
                let device = self.device(api, device, process, naming);
                let before = process.held_bytes.insert((api, device), bytes).unwrap_or(0);
                process.last_time = time.max(process.last_time);
                self.memory.push((time, device, bytes.wrapping_sub(before) as i64));
            }
            Record::Dropped { api, count } => process.tallies[api as usize].dropped += count,
        }
    }

    fn add_activity(
        &mut self,
        activity: record::Activity<u64>,
        process: &mut Process,
        naming: Naming<'_>,
    ) {
        let record::Activity {
            api,
            operation,
            device,
            stream,
            correlation,
            start,
            end,
            name,
            bytes,
        } = activity;
        let tally = &mut process.tallies[api as usize];
        if start == 0 || end < start {
            // A mapping that moves nothing may have no times.
            tally.dropped += u64::from(operation != Operation::Map);
            return;
        }
        tally.timed_kernels += u64::from(operation == Operation::Kernel);
        // PTI does not tell of launches as they are made.
        process.awaits_flush |= api == Api::Pti;
        process.last_time = end.max(process.last_time);
        let work = match operation {
            Operation::Kernel => process.kernels.get(&name).copied().unwrap_or_else(|| {
                let work = self.trace.kernel(process.text(name));
                process.kernels.insert(name, work);
                work
            }),
            Operation::Upload => Work::Copy(CopyKind::Upload),
            Operation::Download => Work::Copy(CopyKind::Download),
            Operation::WithinDevice => Work::Copy(CopyKind::WithinDevice),
            Operation::BetweenDevices => Work::Copy(CopyKind::BetweenDevices),
            Operation::OtherCopy => Work::Copy(CopyKind::Other),
            Operation::Fill => Work::Copy(CopyKind::Fill),
            Operation::Map => Work::Copy(CopyKind::Map),
        };
        let (device, correlation) =
            (self.device(api, device, process, naming), correlation_of(api, correlation));
        let (start, nanos) = (start as i64, end - start);
        self.trace.add(Activity { work, device, stream, correlation, start, nanos, bytes });
    }

    fn close_range(&mut self, id: u64, end: u64, process: &mut Process) {
        if let Some((thread, start, name)) = process.open_ranges.remove(&id) {
            let name = self.trace.label(process.text(name));
            self.trace.add_span(SpanKind::Range, name, thread, [start as i64, end as i64]);
        }
    }

    fn end(&mut self, mut process: Process) {
        let end = process.last_time.saturating_add(1);
        while let Some((&id, _)) = process.open_ranges.first_key_value() {
            self.close_range(id, end, &mut process);
        }
        let freed = process
            .held_bytes
            .iter()
            .map(|(&(_, device), &bytes)| (end, device, (bytes as i64).wrapping_neg()));
        self.memory.extend(freed);
        let lost = |it: &Tally| it.dropped.max(it.promised.saturating_sub(it.timed_kernels));
        self.lost += process.tallies.iter().map(lost).sum::<u64>();
        self.is_unflushed |= process.awaits_flush;
        self.trace.end_process();
    }

    fn note_peaks(&mut self) {
        self.memory.sort_by_key(|change| change.0);
        let mut held = vec![0i64; self.trace.devices.len()];
        for (_, at, change) in std::mem::take(&mut self.memory) {
            if let Some((held, device)) =
                held.get_mut(at as usize).zip(self.trace.devices.get_mut(at as usize))
            {
                *held = held.saturating_add(change);
                device.peak_memory_bytes = device.peak_memory_bytes.max(u64::try_from(*held).ok());
            }
        }
    }
}
