//! A profile's timeline in the Trace Event format, which Perfetto opens.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use accelkit_model::{Code, Problem, counted};
use serde_json::json;

use super::document::Profile;
use super::names::short_name;
use super::timeline::{Category, Timeline};
use crate::OutputFile;

/// Returns a warning if the trace is not whole.
pub fn save_trace(profile: &Profile, file: &OutputFile) -> Result<Option<Problem>, Problem> {
    let timeline = profile.timeline.as_ref().ok_or_else(|| {
        let message = "this is a summary, which does not say when each kernel ran";
        Problem::new(Code::Usage, message, "Record the program with `accelkit profile`.")
    })?;
    let Timeline { tracks, names, events, omitted } = timeline;
    if events.iter().any(|it| it.0 as usize >= tracks.len() || it.1 as usize >= names.len()) {
        let message = "the profile's timeline refers to a track or a name that it lacks";
        return Err(Problem::new(Code::UnreadableInput, message, "Record it again."));
    }
    file.save_with(&|out| write(timeline, &mut BufWriter::new(out)))?;
    Ok((*omitted > 0).then(|| {
        let message = format!("the trace lacks the last {}", counted(*omitted, "event"));
        Problem::new(Code::DroppedRecords, message, "The profile's totals include them.")
    }))
}

fn write(timeline: &Timeline, out: &mut impl Write) -> io::Result<()> {
    let openings = timeline.names.iter().map(|label| {
        let (name, category) = match label.category {
            Category::Kernel => (short_name(&label.name), "kernel"),
            Category::Copy => (label.name.clone(), "gpu_memcpy"),
            Category::Range => (label.name.clone(), "user_annotation"),
        };
        format!(r#"{{"ph":"X","cat":"{category}","name":{}"#, json!(name))
    });
    let openings: Vec<String> = openings.collect();
    let (mut processes, mut threads) = (HashMap::new(), 0);
    // A viewer drops a slice that overlaps another without lying in it, so that one gets a further
    // lane. Each lane has its number, and the ends of the slices that are open in it.
    let mut lanes: Vec<Vec<(u32, Vec<u64>)>> = vec![Vec::new(); timeline.tracks.len()];
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    for (at, &(track, name, start, nanos)) in timeline.events.iter().enumerate() {
        let (own, track) = (&mut lanes[track as usize], &timeline.tracks[track as usize]);
        writeln!(out, "{}", if at == 0 { "" } else { "," })?;
        let known = processes.len();
        let pid = *processes.entry(&track.device).or_insert(known + 1);
        if pid > known {
            let args = json!({"name": track.device.as_deref().unwrap_or("host")});
            writeln!(
                out,
                "{},",
                json!({"ph": "M", "name": "process_name", "pid": pid, "args": args})
            )?;
        }
        let end = start.saturating_add(nanos);
        let free = own.iter_mut().position(|(_, open)| {
            open.retain(|&other| other > start);
            open.last().is_none_or(|&outer| track.device.is_none() && outer >= end)
        });
        if free.is_none() {
            threads += 1;
            own.push((threads, Vec::new()));
            let args = json!({"name": track.name});
            let event =
                json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": threads, "args": args});
            writeln!(out, "{event},")?;
        }
        let lane = free.unwrap_or(own.len() - 1);
        let (tid, open) = &mut own[lane];
        open.push(end);
        let [ts, dur] = [start, nanos].map(|it| format!("{}.{:03}", it / 1000, it % 1000));
        write!(
            out,
            r#"{},"pid":{pid},"tid":{tid},"ts":{ts},"dur":{dur}}}"#,
            openings[name as usize]
        )?;
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}
