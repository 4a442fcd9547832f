//! What a traced process writes, and the variables that tell it where.
//!
//! A spool file is a series of chunks of 64-bit words. A record is a head word, its numbers, and for
//! a text its bytes. The head is written last, and a head of zero ends the chunk. Times are
//! nanoseconds since the system started.

/// The folders of the profiles that are being recorded, as in `PATH`. Each process has a file in each.
pub const FOLDERS_VARIABLE: &str = "ACCELKIT_PROFILE_FOLDERS";
/// The path of this library.
pub const LIBRARY_VARIABLE: &str = "ACCELKIT_PROFILE_LIBRARY";
/// Where to look for the vendors' tracing libraries.
pub const SEARCH_VARIABLE: &str = "ACCELKIT_PROFILE_SEARCH";
/// The tracer is preloaded only if one of these is found, and then loads it.
pub const PTI_LIBRARIES: &[&str] = &["libpti_view.so.1", "libpti_view.so.0", "libpti_view.so.0.10"];

pub const CHUNK_WORDS: usize = 32 << 10;
/// A file begins with this, which changes with the format, and the count of records that had no room.
pub const MAGIC: u64 = u64::from_le_bytes(*b"akspool1");
pub const HEADER_WORDS: usize = 2;
pub(crate) const LONGEST_TEXT: usize = 64 << 10;

macro_rules! numbered {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            fn of(number: u64) -> Option<Self> {
                [$(Self::$variant),*].get(number as usize).copied()
            }
        }
    };
}

numbered!(Api { Cupti, Rocprofiler, Pti, Opencl });
numbered!(Operation {
    Kernel,
    Upload,
    Download,
    WithinDevice,
    BetweenDevices,
    OtherCopy,
    Fill,
    Map,
});
numbered!(State {
    /// The text names the library.
    Tracing,
    /// Everything so far has been delivered.
    Flushed,
    /// The text says why.
    Unavailable,
    InUse,
});

/// `Text` is bytes when it is written, and the number of an earlier [`Entry::Text`] in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<Text> {
    Status {
        api: Api,
        state: State,
        text: Text,
    },
    /// A call that queued work. `is_kernel` promises a kernel's activity, so one that is lost shows.
    Launch {
        api: Api,
        correlation: u64,
        thread: u64,
        time: u64,
        is_kernel: bool,
    },
    Activity(Activity<Text>),
    RangeStart {
        id: u64,
        thread: u64,
        time: u64,
        name: Text,
    },
    RangeEnd {
        id: u64,
        time: u64,
    },
    /// The process now holds so many bytes there.
    Memory {
        api: Api,
        device: Text,
        time: u64,
        bytes: u64,
    },
    Dropped {
        api: Api,
        count: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity<Text> {
    pub api: Api,
    pub operation: Operation,
    /// See [`DeviceIdentity`].
    pub device: Text,
    pub stream: u64,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
    /// Of a kernel.
    pub name: Text,
    /// Of a copy, or 0 if that is not known.
    pub bytes: u64,
}

/// As far as the runtime tells. It is written as one line for each field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceIdentity {
    pub uuid: String,
    pub pci: String,
    /// Tells apart devices that agree in all else.
    pub index: String,
    pub name: String,
}

impl DeviceIdentity {
    pub(crate) fn text(&self) -> Vec<u8> {
        [&self.uuid, &self.pci, &self.index, &self.name].map(String::as_str).join("\n").into()
    }

    pub fn parse(text: &str) -> Self {
        let mut fields = text.splitn(4, '\n').map(str::to_owned);
        let [uuid, pci, index, name] = [(); 4].map(|()| fields.next().unwrap_or_default());
        Self { uuid, pci, index, name }
    }
}

pub(crate) fn uuid_text(bytes: [u8; 16]) -> String {
    if bytes == [0; 16] { String::new() } else { format!("{:032x}", u128::from_be_bytes(bytes)) }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Texts are numbered from 0, in the order of the file.
    Text(String),
    Record(Record<u64>),
}

const TEXT: u64 = 1;

fn head(tag: u64, words: usize) -> u64 {
    tag | (words as u64) << 8
}

pub(crate) fn encode_text(text: &[u8]) -> Vec<u64> {
    let text = &text[..text.len().min(LONGEST_TEXT)];
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    [head(TEXT, text.len().div_ceil(8))].into_iter().chain(text.chunks(8).map(word)).collect()
}

impl Record<&[u8]> {
    /// `number` gives a text's number.
    pub(crate) fn encode(&self, mut number: impl FnMut(&[u8]) -> u64, words: &mut Vec<u64>) {
        let mut put = |tag, numbers: &[u64]| {
            words.clear();
            words.push(head(tag, numbers.len()));
            words.extend(numbers);
        };
        match *self {
            Self::Status { api, state, text } => put(2, &[api as u64, state as u64, number(text)]),
            Self::Launch { api, correlation, thread, time, is_kernel } => {
                put(3, &[api as u64, correlation, thread, time, is_kernel.into()]);
            }
            Self::Activity(it) => {
                let [api, operation] = [it.api as u64, it.operation as u64];
                let [device, name] = [it.device, it.name].map(number);
                let Activity { stream, correlation, start, end, bytes, .. } = it;
                put(4, &[api, operation, device, stream, correlation, start, end, name, bytes]);
            }
            Self::RangeStart { id, thread, time, name } => {
                put(5, &[id, thread, time, number(name)])
            }
            Self::RangeEnd { id, time } => put(6, &[id, time]),
            Self::Memory { api, device, time, bytes } => {
                put(7, &[api as u64, number(device), time, bytes]);
            }
            Self::Dropped { api, count } => put(8, &[api as u64, count]),
        }
    }
}

/// The entries of a chunk, with `None` for one that is damaged.
pub fn decode(mut words: &[u64]) -> impl Iterator<Item = Option<Entry>> {
    std::iter::from_fn(move || {
        let (&head, rest) = words.split_first().filter(|(head, _)| **head != 0)?;
        let split = rest.split_at_checked((head >> 8) as usize);
        words = split.map_or(&[], |(_, after)| after);
        Some(split.and_then(|(numbers, _)| decode_one(head & 0xFF, numbers)))
    })
}

fn decode_one(tag: u64, numbers: &[u64]) -> Option<Entry> {
    Some(Entry::Record(match (tag, numbers) {
        (TEXT, _) => {
            let bytes: Vec<u8> = numbers.iter().flat_map(|word| word.to_le_bytes()).collect();
            return Some(Entry::Text(
                String::from_utf8_lossy(&bytes).trim_end_matches('\0').into(),
            ));
        }
        (2, &[api, state, text]) => {
            Record::Status { api: Api::of(api)?, state: State::of(state)?, text }
        }
        (3, &[api, correlation, thread, time, is_kernel]) => {
            let (api, is_kernel) = (Api::of(api)?, is_kernel != 0);
            Record::Launch { api, correlation, thread, time, is_kernel }
        }
        (4, &[api, operation, device, stream, correlation, start, end, name, bytes]) => {
            let (api, operation) = (Api::of(api)?, Operation::of(operation)?);
            let it =
                Activity { api, operation, device, stream, correlation, start, end, name, bytes };
            Record::Activity(it)
        }
        (5, &[id, thread, time, name]) => Record::RangeStart { id, thread, time, name },
        (6, &[id, time]) => Record::RangeEnd { id, time },
        (7, &[api, device, time, bytes]) => {
            Record::Memory { api: Api::of(api)?, device, time, bytes }
        }
        (8, &[api, count]) => Record::Dropped { api: Api::of(api)?, count },
        _ => return None,
    }))
}
