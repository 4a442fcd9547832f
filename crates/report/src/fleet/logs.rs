//! Finds the JSON documents in the output of `kubectl logs`, and the places where one is missing.
//!
//! A container's log has its standard output and its standard error, mixed by lines. kubectl may put
//! `[pod/NAME/CONTAINER] ` and then a timestamp before each, and joins the logs of many pods.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, Read};

use accelkit_model::shortened;
use jiff::Timestamp;

use crate::import::file::LARGEST_FILE;

const POD_PREFIX: &str = "[pod/";
/// What a run says of each device as it starts.
const ANNOUNCEMENT: &str = "Testing ";
const HEADLESS: &str = "the result's start is missing, as when kubectl is not given --tail=-1";
const NO_RESULT: &str =
    "the log has no result: its run was killed, has not ended, or lacked --json";

/// A document, or what is known of one that is not whole.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub pod: Option<String>,
    /// What the document names as its host, if it got that far.
    pub host: Option<String>,
    /// The JSON, or why there is none.
    pub text: Result<String, String>,
}

/// A document whose last line has not come yet.
struct Open {
    text: String,
    has_start: bool,
}

/// The lines of one container, or all that have no prefix.
#[derive(Default)]
struct Stream {
    pod: Option<String>,
    open: Option<Open>,
    /// Whole or not.
    documents: usize,
    /// The runs that announced their devices, and the devices of the last.
    starts: usize,
    announced: HashSet<String>,
    /// An error of ours comes with a document. One of kubectl's stands for a log that it did not get.
    errors: Vec<String>,
    error_documents: usize,
}

pub(super) fn read(mut log: impl BufRead, found: &mut dyn FnMut(Entry)) -> io::Result<()> {
    let (mut streams, mut bytes) = (BTreeMap::<String, Stream>::new(), Vec::new());
    let mut ends_within_a_line = false;
    while log.by_ref().take(LARGEST_FILE).read_until(b'\n', &mut bytes)? > 0 {
        let whole = String::from_utf8_lossy(&bytes);
        let mut rest = whole.trim_start_matches('\u{feff}').trim_end();
        while !rest.is_empty() {
            let (source, line) = split_prefix(rest).unwrap_or(("", rest));
            // A log that was cut within a line runs into the next pod's.
            let next = line.find(POD_PREFIX).filter(|at| split_prefix(&line[*at..]).is_some());
            let (line, others) =
                line.split_at(next.filter(|_| !source.is_empty()).unwrap_or(line.len()));
            if !streams.contains_key(source) {
                let pod = source.split_once('/').map(|(pod, _)| pod.to_owned());
                streams.insert(source.to_owned(), Stream { pod, ..Stream::default() });
            }
            let stream = streams.get_mut(source).expect("it was just added");
            let before = stream.documents;
            stream.take(without_timestamp(line), found);
            let is_accounted_for = stream.documents > before || stream.open.is_some();
            ends_within_a_line = !whole.ends_with('\n') && source.is_empty() && !is_accounted_for;
            rest = others;
        }
        bytes.clear();
    }
    streams.values_mut().for_each(|stream| stream.abandon(found));
    // A pod's other containers have no result to give.
    let mut settled: HashSet<&str> =
        streams.values().filter(|it| it.documents > 0).filter_map(|it| it.pod.as_deref()).collect();
    for stream in streams.values() {
        let is_silent = stream.pod.as_deref().is_some_and(|pod| settled.insert(pod));
        let error = stream.errors.last().filter(|_| stream.errors.len() > stream.error_documents);
        let cause = match error.filter(|_| is_silent || stream.pod.is_none()) {
            Some(error) => format!("a result is missing: {error}"),
            None if is_silent || stream.starts > stream.documents => NO_RESULT.to_owned(),
            None if ends_within_a_line
                && stream.pod.is_none()
                && (stream.documents > 0 || streams.len() > 1) =>
            {
                "it ends within a line, so it is cut short".to_owned()
            }
            None => continue,
        };
        found(Entry { pod: stream.pod.clone(), host: None, text: Err(cause) });
    }
    Ok(())
}

impl Stream {
    fn take(&mut self, line: &str, found: &mut dyn FnMut(Entry)) {
        if line == "{" {
            self.abandon(found);
            self.open = Some(Open { text: "{\n".to_owned(), has_start: true });
        } else if line == "}" {
            let text = match self.open.take() {
                Some(Open { text, has_start: true }) => Ok(text + "}"),
                _ => Err(HEADLESS.to_owned()),
            };
            self.deliver(None, text, found);
        } else if line.starts_with("{\"") && line.contains("\"schema\"") {
            self.deliver(None, Ok(line.to_owned()), found);
        } else if is_inside_json(line)
            && (self.open.is_some() || line.trim_start().starts_with('"'))
        {
            let open = self.open.get_or_insert(Open { text: String::new(), has_start: false });
            if open.text.len() as u64 <= LARGEST_FILE {
                open.text.extend([line, "\n"]);
            }
        } else if line.contains(ANNOUNCEMENT) {
            // The line before may have been cut short, with no prefix to show where.
            for (device, _) in line.split(ANNOUNCEMENT).skip(1).filter_map(|it| it.split_once(" ("))
            {
                if self.announced.contains(device) {
                    self.announced.clear();
                }
                self.starts += usize::from(self.announced.is_empty());
                self.announced.insert(device.to_owned());
            }
        } else if ["error: ", "Error from server"].iter().any(|start| line.starts_with(start)) {
            self.errors.push(shortened(line, 200));
        }
    }

    /// Ends the open document, whose rest will not come.
    fn abandon(&mut self, found: &mut dyn FnMut(Entry)) {
        if let Some(Open { text, has_start }) = self.open.take() {
            let cause = if has_start { "the result is cut short" } else { HEADLESS };
            self.deliver(host_in(&text), Err(cause.to_owned()), found);
        }
    }

    fn deliver(
        &mut self,
        host: Option<String>,
        text: Result<String, String>,
        found: &mut dyn FnMut(Entry),
    ) {
        if text.as_ref().is_ok_and(|json| !json.contains("\"accelkit.")) {
            return;
        }
        let is_error = |json: &String| json.contains("\"accelkit.error/");
        self.documents += 1;
        self.error_documents += usize::from(text.as_ref().is_ok_and(is_error));
        self.announced.clear();
        let host = host.or_else(|| host_in(text.as_ref().ok()?));
        found(Entry { pod: self.pod.clone(), host, text });
    }
}

/// `POD/CONTAINER`, and the rest of the line.
fn split_prefix(line: &str) -> Option<(&str, &str)> {
    let (source, rest) = line.strip_prefix(POD_PREFIX)?.split_once(']')?;
    let is_name = |letter: char| letter.is_ascii_alphanumeric() || "-./".contains(letter);
    (source.contains('/') && source.chars().all(is_name))
        .then(|| (source, rest.strip_prefix(' ').unwrap_or(rest)))
}

fn without_timestamp(line: &str) -> &str {
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_time = first.as_bytes().get(10) == Some(&b'T') && first.parse::<Timestamp>().is_ok();
    if is_time { rest } else { line }
}

/// Whether it is one of the indented lines of a printed document. Those of the log are indented too.
fn is_inside_json(line: &str) -> bool {
    let value = line.trim_start().trim_end_matches(',');
    let is_word = ["{", "}", "[", "]", "{}", "[]", "null", "true", "false"].contains(&value);
    line.starts_with([' ', '\t'])
        && (value.starts_with('"') || is_word || value.parse::<f64>().is_ok())
}

fn host_in(text: &str) -> Option<String> {
    let value = text.lines().find_map(|line| line.strip_prefix("  \"host\": "))?;
    let host = value.strip_prefix('"')?.strip_suffix("\",")?;
    Some(accelkit_model::plain(host)).filter(|host| !host.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(host: &str) -> String {
        let document = format!(
            "{{\n  \"schema\": \"accelkit.run/1\",\n  \"host\": \"{host}\",\n  \"samples\": [\n    1.5e3,\n    null\n  ]\n}}\n"
        );
        format!("Testing nvidia:0 (H100)\nTesting nvidia:1 (H100)\nnvidia:0 50% gemm\n{document}")
    }

    fn prefixed(host: &str) -> String {
        let line =
            |line| format!("[pod/job-{host}-x7k2p/burn] 2027-01-04T09:30:00.123456789Z {line}\n");
        log_of(host).lines().map(line).collect()
    }

    fn entries(log: &str) -> Vec<Entry> {
        let mut all = Vec::new();
        read(log.as_bytes(), &mut |entry| all.push(entry)).unwrap();
        all
    }

    /// The hosts of the documents, or `None` if anything is amiss.
    fn hosts(log: &str) -> Option<Vec<String>> {
        let host = |entry: Entry| {
            serde_json::from_str::<serde_json::Value>(&entry.text.ok()?).ok().and(entry.host)
        };
        entries(log).into_iter().map(host).collect()
    }

    #[test]
    fn standard_error_is_dropped_wherever_it_falls() {
        let log = log_of("a");
        for (at, _) in log.match_indices('\n') {
            let noise = "\nwarning: \"x\" {\n  0.012s DEBUG 77 loaded\n{\"level\": \"info\"}";
            assert_eq!(entries(&[&log[..at], noise, &log[at..]].concat()), entries(&log));
        }
    }

    #[test]
    fn pods_that_are_followed_at_once_are_told_apart() {
        let (a, b) = (prefixed("a"), prefixed("b"));
        let mixed: String =
            a.lines().zip(b.lines()).map(|(a, b)| format!("{a}\r\n{b}\r\n")).collect();
        let sidecar = "[pod/job-a-x7k2p/proxy] ready\n";
        assert_eq!(hosts(&(mixed + sidecar)).unwrap(), ["a", "b"]);
    }

    #[test]
    fn log_that_is_cut_at_any_byte_is_never_whole() {
        for make in [log_of, prefixed] {
            let (first, cut) = (make("a"), make("b"));
            assert_eq!(hosts(&format!("{first}{cut}")).unwrap(), ["a", "b"]);
            for end in 1..cut.len() - 1 {
                assert_eq!(hosts(&format!("{first}{}", &cut[..end])), None, "{}", &cut[..end]);
            }
            // From the first whole line on, the next pod's log does not hide it either.
            for end in cut.find('\n').unwrap()..cut.len() - 1 {
                assert_eq!(hosts(&format!("{}{first}", &cut[..end])), None, "{}", &cut[..end]);
            }
        }
    }

    #[test]
    fn log_that_lacks_its_first_lines_is_whole_only_with_all_of_the_document() {
        for make in [log_of, prefixed] {
            let log = make("b");
            let lines: Vec<&str> = log.split_inclusive('\n').collect();
            for start in 0..lines.len() {
                let found = hosts(&(make("a") + &lines[start..].concat()));
                assert_eq!(found.is_some(), start <= 3, "{start}");
            }
        }
    }

    #[test]
    fn log_that_kubectl_could_not_get_is_missing() {
        let error = "error: container \"burn\" in pod \"job-b-x7k2p\" is waiting to start\n";
        for make in [log_of, prefixed] {
            let last = entries(&(make("a") + error)).pop().unwrap();
            assert!(last.text.unwrap_err().contains("job-b-x7k2p"));
        }
    }
}
