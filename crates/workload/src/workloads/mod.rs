//! Every test and benchmark. A new one is a module here and an entry in [`ALL`] or [`TEAM`].

mod advice;
mod arrays;
mod bandwidth;
pub(crate) mod collective;
pub(crate) mod gemm;
mod latency;
mod link;
mod memory;
mod microbench;
pub(crate) mod peaks;
mod pulse;
pub(crate) mod sampled_judge;
mod sampling;

use crate::request::Command;
use crate::team::TeamTest;
use crate::workload::Workload;

/// A benchmark runs its own in this order.
const ALL: &[&dyn Workload] =
    &[&gemm::GemmBurn, &memory::Memory, &gemm::GemmBench, &bandwidth::Bandwidth, &latency::Latency];

/// `--full` runs these in this order.
const TEAM: &[&dyn TeamTest] = &[&link::Link, &collective::Collectives, &pulse::Pulse];

pub(crate) fn team_tests() -> impl Iterator<Item = &'static dyn Workload> {
    TEAM.iter().map(|&test| test as &dyn Workload)
}

pub(crate) fn team_test(name: &str) -> Option<&'static dyn TeamTest> {
    TEAM.iter().copied().find(|test| test.name() == name)
}

pub(crate) fn of(command: Command) -> impl Iterator<Item = &'static dyn Workload> {
    ALL.iter().copied().chain(team_tests()).filter(move |workload| workload.command() == command)
}

pub(crate) fn named(command: Command, name: &str) -> Option<&'static dyn Workload> {
    of(command).find(|workload| workload.name() == name)
}
