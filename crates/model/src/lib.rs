//! The words that all crates share: devices and their readings, problems and their codes, units, and
//! the result file.
//!
//! It is plain data. Nothing here calls the operating system or a vendor's library.

mod check;
mod code;
mod device;
mod dropped;
mod environment;
mod found;
pub mod hostlist;
mod id;
pub mod id_ranges;
mod name;
mod opencl;
mod pci;
mod problem;
pub mod ranges;
mod readings;
pub mod recording;
mod result;
mod rules;
pub mod selftest;
mod text;
mod topology;
mod triage;
mod units;

pub use check::{Check, CheckFinding, Level, Override, OverrideAction};
pub use code::Code;
pub use device::Device;
pub use dropped::Logged;
pub use environment::EnvChange;
pub use found::{Found, State};
pub use id::{DeviceId, Vendor};
pub use name::{Name, names};
pub use opencl::{OpenclDevice, OpenclIdentity, Xmx};
pub use pci::PciAddress;
pub use problem::{Finding, Problem, Severity};
pub use readings::{
    Cause, Event, EventKind, Fabric, FabricIssue, MemoryHealth, Process, Reading, Readings,
    Recovery, Throttle, either, offered, processes, reading, throttles,
};
pub use result::causes::planted;
pub use result::collectives::{CollectiveFigure, Collectives, Network, NetworkSuspect, NodePair};
pub use result::fault::{EngineFault, Fault, FaultKind};
pub use result::history::{History, Range, Span};
pub use result::judgement::{Judgement, Verdict};
pub use result::links::{LinkCounters, LinkPath, Links, PathState, Traffic};
pub use result::load::{Activity, Load};
pub use result::measurement::{Better, Measurement, Params, Spread, describe};
pub use result::pulses::{PowerSwing, PulsePeriod, Pulses, Skew};
pub use result::run::{
    BadBit, DeviceRecord, Host, LibraryRecord, MemoryFindings, Outcome, RUN_SCHEMA, Run,
    RunSettings, Shape, Skipped, Unapplied, Versions,
};
pub use rules::{Effect, RULES, Rule};
pub use text::{bare_uuid, counted, io_cause, plain, printable, quoted, shortened, word};
pub use topology::{
    Adapter, Attachment, Bridge, BridgeRole, HostLink, Iommu, PcieLink, PeerLinks, Placement, Port,
    PortState, Route, RouteKind, Topology,
};
pub use triage::{Action, Owner, Triage};
pub use units::{Amount, format_bytes, parse_duration};
