//! What HIP shows. The nodes that open are filtered by ROCr's mask, and that result by HIP's.

use accelkit_model::{Code, Device, Finding, State};

use crate::environment::{Environment, change, leading_integer, sole};

pub(crate) const ROCR: &str = "ROCR_VISIBLE_DEVICES";
pub(crate) const HIP: &str = "HIP_VISIBLE_DEVICES";
/// HIP obeys this one when its own is not set.
const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const OPENCL: &str = "GPU_DEVICE_ORDINAL";

/// A grammar: the position in a list of UUIDs that an entry names, or `None` if it ends the mask.
type Lookup = fn(&str, &[Option<&str>]) -> Option<usize>;

pub(crate) fn apply(devices: &mut [Device], environment: &Environment) -> Vec<Finding> {
    let is_node =
        |&at: &usize| devices[at].state != State::Inaccessible && devices[at].found.rank.is_some();
    let mut shown: Vec<usize> = (0..devices.len()).filter(is_node).collect();
    shown.sort_by_key(|&at| devices[at].found.rank);

    devices.iter_mut().for_each(|device| device.pin = change(&[(ROCR, "-1")], &[]));
    for (index, &at) in shown.iter().enumerate() {
        let is_unique = |uuid: &String| {
            sole(&shown, |&other| devices[other].uuid.as_ref() == Some(uuid)).is_some()
        };
        let name = devices[at].uuid.clone().filter(is_unique).unwrap_or_else(|| index.to_string());
        devices[at].pin = change(&[(ROCR, &name)], &[HIP, CUDA, OPENCL]);
    }

    let second = if environment.get(HIP).is_some() { HIP } else { CUDA };
    let mut findings = Vec::new();
    for (variable, lookup) in [(ROCR, rocr as Lookup), (second, hip)] {
        let Some(mask) = environment.get(variable) else { continue };
        let uuids: Vec<_> = shown.iter().map(|&at| devices[at].uuid.as_deref()).collect();
        let (kept, stopped_at) = filter(mask, &uuids, lookup, variable == ROCR);
        let overshoots =
            stopped_at.filter(|entry| !["", "-1"].contains(entry) && !shown.is_empty());
        if variable != ROCR && environment.get(ROCR).is_some() && overshoots.is_some() {
            findings.push(double_mask(environment, variable).error_if(kept.is_empty()));
        } else if let Some(entry) = overshoots {
            findings.extend(environment.ignored_entry(
                variable,
                entry,
                "names no new AMD GPU, so the list ends there",
            ));
        }
        shown = kept.into_iter().map(|position| shown[position]).collect();
        for (at, device) in devices.iter_mut().enumerate() {
            if device.is_visible() && !shown.contains(&at) {
                device.hidden_by = Some(variable);
            }
        }
    }
    shown.into_iter().enumerate().for_each(|(ordinal, at)| devices[at].number(ordinal, "cuda"));
    findings
}

/// On Windows, HIP's own mask picks among its devices, and they keep their order.
pub(crate) fn apply_without_rocr(
    devices: &mut [Device],
    environment: &Environment,
) -> Vec<Finding> {
    let variable = if environment.get(HIP).is_some() { HIP } else { CUDA };
    let count = devices.iter().filter(|device| device.found.rank.is_some()).count();
    let (kept, stopped_at) = match environment.get(variable) {
        Some(mask) => filter(mask, &vec![None; count], hip, false),
        None => ((0..count).collect(), None),
    };
    for device in devices {
        let rank = device.found.rank.map(|rank| rank as usize);
        let name = rank.map_or_else(|| "-1".to_owned(), |rank| rank.to_string());
        device.pin = change(&[(HIP, &name)], &[ROCR, CUDA, OPENCL]);
        match rank.filter(|rank| kept.contains(rank)) {
            Some(rank) => device.number(kept.iter().filter(|&&it| it < rank).count(), "cuda"),
            None => device.hidden_by = environment.get(variable).map(|_| variable),
        }
    }
    let effect = "names no new AMD GPU, so the list ends there";
    let ignored = stopped_at.filter(|_| count > 0);
    ignored
        .and_then(|entry| environment.ignored_entry(variable, entry, effect))
        .into_iter()
        .collect()
}

/// The positions that a mask keeps, and the entry at which it ends early.
fn filter<'a>(
    mask: &'a str,
    uuids: &[Option<&str>],
    lookup: Lookup,
    repeat_ends: bool,
) -> (Vec<usize>, Option<&'a str>) {
    let mut kept = Vec::new();
    for entry in mask.split(',') {
        match lookup(entry, uuids).filter(|&position| position < uuids.len()) {
            Some(position) if !kept.contains(&position) => kept.push(position),
            Some(_) if !repeat_ends => {}
            _ => return (kept, Some(entry)),
        }
    }
    (kept, None)
}

fn rocr(entry: &str, uuids: &[Option<&str>]) -> Option<usize> {
    let entry = entry.trim().to_uppercase();
    if entry.starts_with("GPU-") && entry.len() > 4 {
        return sole(uuids, |uuid| {
            uuid.is_some_and(|uuid| uuid.to_uppercase().starts_with(&entry))
        });
    }
    leading_integer(&entry, true).filter(|(_, rest)| rest.is_empty())?.0.try_into().ok()
}

fn hip(entry: &str, uuids: &[Option<&str>]) -> Option<usize> {
    if entry.starts_with("GPU-") {
        return uuids.iter().position(|uuid| uuid.unwrap_or("GPU-XX").starts_with(entry));
    }
    entry.parse().ok().filter(|index: &usize| index.to_string() == entry)
}

fn double_mask(environment: &Environment, second: &str) -> Finding {
    let (first_quoted, second_quoted) = (environment.quote(ROCR), environment.quote(second));
    Finding::warning(
        Code::DoubleMask,
        format!("{second_quoted} counts within what {first_quoted} leaves, and so hides AMD GPUs"),
        format!("Unset one of {ROCR} and {second}."),
    )
}
