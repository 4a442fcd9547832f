//! What the name of a column says about it, and what the user has said.

use accelkit_model::{Better, plain};
use wildmatch::WildMatch;

use super::number::Decimal;
use super::words::{Words, is_cost, is_work};

const RATES: Words = Words(
    "fps throughput bandwidth speed speedup flops gflops tflops tops gbps \
    mbps qps rps tps accuracy algbw busbw bw iops ips pflops mflops goodput tput thrpt",
);
const TIMES: Words = Words("time latency duration elapsed");
const ERRORS: Words = Words("loss error errors");
/// These also qualify rates, as in `runtime_fps`.
const RUNTIMES: Words = Words("runtime walltime");
const TIME_UNITS: Words = Words("seconds sec secs ms us ns");
const MEMORY: Words = Words("mem memory rss vram pss");
/// What a rate may be per.
const DIVISORS: Words = Words("s sec secs second seconds ms us ns min minute h hr hour");
/// These may follow the word that says what is measured, as in `mem_peak_mb`.
const QUALIFIERS: Words = Words(
    "max min peak avg average mean median total used usage use \
    allocated alloc reserved resident footprint consumption consumed cost required delta growth \
    overhead size b bytes kb kib mb mib gb gib percent pct host device cpu gpu wall real user \
    sys",
);
/// These may turn a rate round, as in `fps_drop`.
const NOT_RATES: Words = Words(
    "drop drops penalty overhead degradation regression gap wasted \
    used usage jitter cost",
);
/// These may turn a cost round, as in `latency_score`.
const NOT_COSTS: Words = Words(
    "score gain improvement savings saving margin headroom inverse \
    inv between scale left slack",
);
/// These make a setting of a name, or turn it round.
const DOUBTS: Words = Words(
    "limit timeout target budget interval free available saved remaining \
    reduction clock efficiency",
);
/// A name that ends in one of these describes a case.
const SETTINGS: Words = Words(
    "size batch n m k count threads workers processes gpus nodes ranks \
    seed id index version dim len length width height depth layers heads step steps iters \
    iterations epochs type dtype format kind mode precision envs",
);
const SPREADS: Words = Words("std stddev stdev stderr sd iqr variance");
/// Longer text is no name that a word could explain.
const LONGEST_NAME: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Rate,
    Time,
    Memory,
    /// Anything else that is better lower.
    Cost,
    /// A metric that could be better either way.
    Ambiguous,
    Setting,
    /// The scatter of another column.
    Spread,
    Unknown,
}

impl Meaning {
    pub(crate) fn is_metric(self) -> bool {
        self == Self::Ambiguous || self.better().is_some()
    }

    pub(crate) fn better(self) -> Option<Better> {
        match self {
            Self::Rate => Some(Better::Higher),
            Self::Time | Self::Memory | Self::Cost => Some(Better::Lower),
            Self::Ambiguous | Self::Setting | Self::Spread | Self::Unknown => None,
        }
    }
}

/// A heading or a flag's name as it is compared: `Runtime FPS` is `runtime_fps`.
pub(crate) fn key(name: &str) -> String {
    let name = plain(name).to_lowercase().replace(['\u{feff}', '\u{200b}'], "");
    let mut key = String::new();
    for word in name.split([' ', '-']).filter(|word| !word.is_empty()) {
        key.extend([if key.is_empty() { "" } else { "_" }, word]);
    }
    key
}

/// The key and the unit of a heading such as `Time (ms)`.
pub(super) fn heading(text: &str) -> (String, Option<String>) {
    let split = |[open, close]: [char; 2]| text.strip_suffix(close)?.rsplit_once(open);
    match split(['(', ')'])
        .or_else(|| split(['[', ']']))
        .filter(|(name, _)| !name.trim().is_empty())
    {
        Some((name, unit)) => (key(name), Some(plain(unit))),
        None => (key(text), None),
    }
}

pub(crate) fn meaning(name: &str) -> Meaning {
    if name.len() > LONGEST_NAME {
        return Meaning::Unknown;
    }
    let name = name.to_lowercase().replace('/', " per ");
    let words: Vec<&str> =
        name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let (top, bottom) =
        words.split_at(words.iter().position(|it| *it == "per").unwrap_or(words.len()));
    if SPREADS.any(&words) {
        return Meaning::Spread;
    } else if DOUBTS.any(top) {
        return Meaning::Unknown;
    } else if bottom.is_empty() && top.last().is_some_and(|last| SETTINGS.has(last)) {
        return Meaning::Setting;
    }
    let is_per_time = bottom.windows(2).any(|pair| pair[0] == "per" && DIVISORS.has(pair[1]));
    let implied: Vec<Meaning> = top.windows(2).filter_map(implied_rate).collect();
    let is_rate = RATES.any(top)
        || is_per_time
        || implied.contains(&Meaning::Rate)
        || words.ends_with(&["realtime", "factor"]);
    let is_time = TIMES.any(top);
    if is_rate {
        let is_cost = is_time || NOT_RATES.any(top) || top.iter().any(|word| is_cost(word));
        return if is_cost { Meaning::Ambiguous } else { Meaning::Rate };
    }
    // What is measured comes last: `copy_memory` is memory, but `memory_copy` is anything.
    let is_number = |word: &str| word.trim_start_matches('p').parse::<u32>().is_ok();
    let head = top.iter().rfind(|word| !QUALIFIERS.has(word) && !is_number(word));
    let cost = match head.copied().unwrap_or_default() {
        _ if is_time => Meaning::Time,
        _ if ERRORS.any(top) => Meaning::Cost,
        _ if !implied.is_empty() => return Meaning::Ambiguous,
        head if MEMORY.has(head) => Meaning::Memory,
        head if TIME_UNITS.has(head) || RUNTIMES.any(top) => Meaning::Time,
        _ if MEMORY.any(top) || TIME_UNITS.any(top) => return Meaning::Ambiguous,
        _ => return Meaning::Unknown,
    };
    let is_turned = NOT_COSTS.any(top) || top.ends_with(&["time", "factor"]);
    if is_turned { Meaning::Ambiguous } else { cost }
}

/// A rate with its `per` left out, as in `tokens_sec`. `step_sec` might be either.
fn implied_rate(pair: &[&str]) -> Option<Meaning> {
    let [thing, time] = *pair else { return None };
    let is_size = Words("bytes kb mb gb tb kib mib gib kbit mbit gbit").has(thing);
    let is_plural = thing.ends_with('s') && !thing.ends_with("ss") && !TIME_UNITS.has(thing);
    let is_amount = is_size || Words("tok img req").has(thing) || (is_plural && is_work(thing));
    match time {
        "s" | "sec" | "second" if is_amount => Some(Meaning::Rate),
        "sec" if is_plural || is_work(thing) => Some(Meaning::Ambiguous),
        _ if is_amount && TIME_UNITS.has(time) => Some(Meaning::Ambiguous),
        _ => None,
    }
}

/// A name that the user gave, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    /// As a whole, and without a heading's unit.
    keys: [String; 2],
    glob: Option<WildMatch>,
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Self {
        let whole = key(text);
        let glob = whole.contains(['*', '?']).then(|| WildMatch::new(&whole));
        // Brackets with no space before them hold a test's case, and not a unit.
        let has_unit = text.ends_with(')') || text.contains(" [");
        let bare = if has_unit { heading(text).0 } else { whole.clone() };
        Self { text: text.to_owned(), keys: [whole, bare], glob }
    }

    pub(crate) fn is(&self, key: &str) -> bool {
        self.keys.iter().any(|own| own == key)
    }

    pub(crate) fn matches(&self, key: &str) -> bool {
        self.is(key) || self.glob.as_ref().is_some_and(|glob| glob.matches(key))
    }
}

/// What the user has said about columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hints {
    /// Those that were given a direction, and those that were given a threshold.
    pub directed: Vec<Pattern>,
    pub limited: Vec<Pattern>,
    pub params: Vec<Pattern>,
    pub ignored: Vec<Pattern>,
    pub decimal: Option<Decimal>,
}

impl Hints {
    /// Whether it was named in full. A pattern such as `*` must not make a metric of a size.
    pub(super) fn names_metric(&self, key: &str) -> bool {
        self.directed.iter().chain(&self.limited).any(|pattern| pattern.is(key))
    }

    /// Whether any flag names this heading in full.
    pub(super) fn names(&self, text: &str) -> bool {
        let all =
            [&self.directed, &self.limited, &self.params, &self.ignored].into_iter().flatten();
        all.clone().any(|pattern| pattern.is(&key(text)) || pattern.is(&heading(text).0))
    }

    pub(super) fn directs(&self, key: &str) -> bool {
        self.directed.iter().any(|pattern| pattern.matches(key))
    }

    pub(super) fn names_param(&self, key: &str) -> bool {
        self.params.iter().any(|pattern| pattern.matches(key))
    }

    pub(crate) fn ignores(&self, key: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.matches(key))
    }
}

#[cfg(test)]
mod tests {
    use super::Meaning::*;
    use super::*;

    #[test]
    fn name_gives_a_direction_only_where_it_is_plain() {
        for (expected, names) in [
            (Rate, "runtime_fps realtime_factor memory_bandwidth steps_per_second GB/s mem_bw"),
            (Rate, "tokens_sec tok_s samples_sec_per_gpu mem_gb_s ops_per_ms img_per_gpu_per_sec"),
            (Time, "compile_time p99_ms time_per_step step_time load_sec ms_per_token runtime"),
            (Time, "step_ms physics_ms time_to_first_token decode_ms_p50 total_steps_time_sec"),
            (Memory, "max_mem_mb device_memory peak_rss memory_used_bytes"),
            (Cost, "loss error_rate"),
            (Ambiguous, "speed_loss errors_per_second allocs_per_sec fps_drop latency_score"),
            (
                Ambiguous,
                "memory_copy mem_hits ms_ssim widgets_sec step_sec ops_ms real_time_factor",
            ),
            (Setting, "batch_size time_step memory_format n"),
            (Spread, "time_std"),
            (Unknown, "score free_memory_mb timeout_ms target_fps timestamp lifetime size_mb"),
        ] {
            names.split(' ').for_each(|name| assert_eq!(meaning(name), expected, "{name}"));
        }
    }
}
