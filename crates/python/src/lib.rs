//! `accelkit._native`: what the Python package needs of the crates. Documents cross as JSON.
//!
//! Nothing is kept between calls but in the objects that they return, so a call sees the environment
//! of its moment, and works in a forked child and on any thread.
#![allow(missing_debug_implementations, reason = "only Python sees these types")]

mod arguments;
mod bridge;
mod buffers;
mod callbacks;
mod calls;
mod capsules;
mod cards;
mod commands;
mod devices;
mod groups;
mod log;
mod meter;
mod parts;
mod plain;
mod profiles;
mod program;
mod sandbox;
mod venvs;
mod waiting;
mod workers;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::bridge::{Bridge, blank_snapshot, copy_on_write, expand_hosts, reach_of};
    #[pymodule_export]
    use super::buffers::plain_buffer;
    #[pymodule_export]
    use super::callbacks::{bar_callbacks, forget_callbacks};
    #[pymodule_export]
    use super::calls::{Client, Request, Server, Ticket, Waker, readable, wait};
    #[pymodule_export]
    use super::capsules::{Lent, lend};
    #[pymodule_export]
    use super::cards::{Card, CardMemory, Leases, Mark, card_names};
    #[pymodule_export]
    use super::commands::{Report, bench, burn, compare, torch_index};
    #[pymodule_export]
    use super::devices::{
        Watch, device_count, environment_for, identify, parse_size, resolve, started_runtimes,
        startup_variables, test_machine, vendors,
    };
    #[pymodule_export]
    use super::groups::{FileStore, Group, Roster, Work, vendor_library, wants_high_priority};
    #[pymodule_export]
    use super::meter::{Meter, check_output, own_peak_bytes, save_test_run};
    #[pymodule_export]
    use super::parts::Part;
    #[pymodule_export]
    use super::plain::{dump_plain, load_plain};
    #[pymodule_export]
    use super::profiles::{ProfileRange, ProfileSession, Recorded, tracer_variables};
    #[pymodule_export]
    use super::program::{child, main};
    #[pymodule_export]
    use super::sandbox::{SandboxedProcess, missing_for_sandbox};
    #[pymodule_export]
    use super::venvs::{FileLock, venv_cache};
    #[pymodule_export]
    use super::workers::{Heartbeat, Process, disown, footprint, own_place, plan_workers};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
