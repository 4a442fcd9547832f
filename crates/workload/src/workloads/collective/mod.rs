//! The collective test: NCCL, RCCL or oneCCL with a rank on each device, and every answer exact.
//!
//! `within` tests this node's devices of each model together. `between` then takes part in the
//! job's rounds of pairs of nodes, which one node plans in `leader`, by way of `search`.

mod adapters;
mod between;
mod blame;
mod communicators;
mod data;
mod figures;
mod judge;
mod leader;
mod messages;
mod network_verdict;
mod orders;
mod rank;
mod search;
mod within;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use accelkit_model::{Device, Vendor};
use accelkit_worker::JobNodes;
pub(crate) use between::announce;
use orders::NAME;
use within::{Group, not_applicable};

use crate::request::Command;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Running;
use crate::team::{Team, TeamTest};
use crate::workload::{Blocked, Case, Evidence, Judged, Planned, Planning, Workload};

/// A rank has an input and four outputs of the largest size, and two more copies if it is staged.
const BUFFERS: u64 = 8;
const LARGEST_ON_A_GPU: u64 = 256 << 20;
const LARGEST_OTHERWISE: u64 = 16 << 20;

pub(super) struct Collectives;

const ALONE: &str = "collectives need a second device of its model, or a second node";

/// Devices of one kind form a communicator. A desktop's second GPU may be one that no library serves.
fn kind(device: &Device) -> (Vendor, Option<&str>) {
    (device.id.vendor, device.gpu.then_some(&device.name))
}

impl Workload for Collectives {
    fn name(&self) -> &'static str {
        NAME
    }

    fn command(&self) -> Command {
        Command::Burn
    }

    /// The job is only the largest size that the device has room for.
    fn plan(&self, planning: &Planning<'_>) -> Planned {
        let Planning { request, device, budget, capabilities, .. } = *planning;
        let asked = request.memory.map_or(u64::MAX, |it| budget.asked_bytes(Some(it)));
        let room =
            (asked.min(budget.free_bytes()) / BUFFERS).min(capabilities.largest_buffer_bytes / 2);
        let most = if device.gpu { LARGEST_ON_A_GPU } else { LARGEST_OTHERWISE };
        let largest: u64 = 1 << room.clamp(1024, most).ilog2();
        let is_peer = |other: &Device| kind(other) == kind(device) && !other.solitary;
        let has_peer = planning.others.iter().any(|other| is_peer(other.0));
        let job = match (device.solitary, has_peer || !matches!(JobNodes::find(), Ok(None))) {
            (true, _) => Err(not_applicable("NCCL does not work between MIG instances")),
            (_, false) => Err(not_applicable(ALONE)),
            _ => Ok(Encoded::of(&largest)),
        };
        let planned_bytes = if job.is_ok() { 5 * largest } else { 0 };
        [Case { planned_bytes, ..Case::new(&[], job.map_err(Blocked::Untested)) }]
            .into_iter()
            .collect()
    }

    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError> {
        rank::serve(&job.decode(), running)
    }

    fn judge(&self, evidence: &Evidence<'_>) -> Judged {
        judge::judge(evidence)
    }
}

impl TeamTest for Collectives {
    fn conduct(&self, team: &mut Team<'_, '_>) {
        let mut by_kind = BTreeMap::<_, Vec<usize>>::new();
        for (member, own) in team.members.iter().enumerate() {
            by_kind.entry(kind(own.device)).or_default().push(member);
        }
        let mut groups: Vec<_> = by_kind.into_values().map(|it| Group::of(team, it)).collect();
        groups
            .sort_by_key(|it| Reverse((team.members[it.members[0]].device.gpu, it.members.len())));
        // The pairs of nodes take what they need, for which as much is left as for a group.
        let mut shares = groups.len() as u32 + u32::from(team.machine.rendezvous.is_some());
        let mut are_fit = Vec::new();
        for group in &groups {
            let time = team.time_left().map(|left| left / shares);
            are_fit.push(group.members.len() == 1 || within::test(team, group, time));
            shares -= 1;
        }
        between::test(team, Some(&groups[0]).filter(|_| are_fit[0]));
        for group in groups.iter().filter(|group| group.members.len() == 1) {
            let is_interrupted = team.is_interrupted();
            let stats = team.stats(group.members[0]);
            if !stats.completed && !is_interrupted {
                stats.problem.get_or_insert_with(|| not_applicable(ALONE));
            }
        }
    }
}
