//! The heading line of a profiler's table, also after a spreadsheet has saved it.

pub(super) fn delimiter(line: &str) -> u8 {
    [b'\t', b';'].into_iter().find(|it| line.contains(char::from(*it))).unwrap_or(b',')
}

/// `Total Time`, `total_time` and `TotalTime` are one name.
pub(super) fn is_one_of(heading: &str, names: &[&str]) -> bool {
    let letters = |text: &str| {
        let kept = text.chars().filter(|it| it.is_alphanumeric() || *it == '%');
        kept.collect::<String>().to_lowercase()
    };
    let own = letters(heading);
    names.iter().any(|name| letters(name) == own)
}
