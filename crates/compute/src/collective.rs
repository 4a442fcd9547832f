//! Collectives on fp32 between devices in separate processes, through a vendor's library.

use std::time::{Duration, Instant};

pub use accelkit_driver::ccl::UniqueId;
use accelkit_driver::ccl::{nccl, oneccl};
use accelkit_model::{EnvChange, Vendor};
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
}

impl Collective {
    pub const ALL: [Self; 4] =
        [Self::AllReduce, Self::AllGather, Self::ReduceScatter, Self::AllToAll];

    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "all_reduce",
            Self::AllGather => "all_gather",
            Self::ReduceScatter => "reduce_scatter",
            Self::AllToAll => "all_to_all",
        }
    }

    /// The lengths of a rank's input and output. The size, as in nccl-tests, is the larger.
    pub fn lengths(self, size: usize, ranks: usize) -> [usize; 2] {
        match self {
            Self::AllReduce | Self::AllToAll => [size, size],
            Self::AllGather => [size / ranks, size],
            Self::ReduceScatter => [size, size / ranks],
        }
    }

    /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let others = (ranks - 1) as f64 / ranks as f64;
        if self == Self::AllReduce { 2.0 * others } else { others }
    }
}

/// A vendor's library of collectives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ccl {
    Nccl,
    Rccl,
    /// It works on the host's memory, so it serves any device through copies.
    Oneccl,
}

impl Ccl {
    pub fn of(vendor: Vendor) -> Self {
        match vendor {
            Vendor::Nvidia => Self::Nccl,
            Vendor::Amd => Self::Rccl,
            _ => Self::Oneccl,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nccl => "NCCL",
            Self::Rccl => "RCCL",
            Self::Oneccl => "oneCCL",
        }
    }

    /// How to get it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Nccl => "Install NCCL, or activate a Python environment that has torch.",
            Self::Rccl => {
                "Install RCCL, or activate a Python environment that has a ROCm build of torch."
            }
            Self::Oneccl => {
                "Install oneCCL 2021.17 or later, or activate a Python environment that has it."
            }
        }
    }

    /// What makes it say more.
    pub fn debug_setting(self) -> &'static str {
        if self == Self::Oneccl { "CCL_LOG_LEVEL=info" } else { "NCCL_DEBUG=INFO" }
    }

    /// Adds what the library needs to a worker's environment.
    pub fn prepare(self, environment: &mut EnvChange) {
        match self {
            Self::Oneccl => oneccl::prepare(environment),
            // The first gives every communicator one address. The second makes calls return early.
            _ => {
                environment.unset.extend(["NCCL_COMM_ID", "NCCL_COMM_BLOCKING"].map(str::to_owned))
            }
        }
    }

    /// Open the device's backend first. Only a worker process should do this.
    pub fn load(self) -> Result<LoadedCcl, Error> {
        let loaded = match self {
            Self::Nccl => nccl::Nccl::nvidia().map(Library::OnDevice),
            Self::Rccl => nccl::Nccl::amd().map(Library::OnDevice),
            Self::Oneccl => oneccl::Oneccl::open().map(Library::OnHost),
        };
        loaded.map(LoadedCcl).map_err(|error| Error::NoRuntime(error.to_string()))
    }
}

#[derive(Clone, Copy, Debug)]
enum Library {
    OnDevice(nccl::Nccl),
    OnHost(oneccl::Oneccl),
}

#[derive(Clone, Copy, Debug)]
pub struct LoadedCcl(Library);

impl LoadedCcl {
    pub fn version(self) -> String {
        let [major, minor, patch] = match self.0 {
            Library::OnDevice(library) => library.version,
            Library::OnHost(library) => library.version,
        };
        format!("{major}.{minor}.{patch}")
    }

    /// For rank 0 to make.
    pub fn unique_id(self) -> Result<UniqueId, Error> {
        Ok(match self.0 {
            Library::OnDevice(library) => library.unique_id()?,
            Library::OnHost(library) => library.unique_id()?,
        })
    }

    /// Joins with the device that this thread has open, and waits for all ranks.
    pub fn join(self, id: &UniqueId, rank: usize, ranks: usize) -> Result<Communicator, Error> {
        if rank >= ranks {
            return Err(Error::Invalid("there is no such rank"));
        }
        let joined = match self.0 {
            Library::OnDevice(library) => Joined::OnDevice(library.join(id, rank, ranks)?),
            Library::OnHost(library) => Joined::OnHost(library.join(id, rank, ranks)?),
        };
        Ok(Communicator { joined, ranks })
    }
}

#[derive(Debug)]
pub(crate) enum Joined {
    OnDevice(nccl::Communicator),
    OnHost(oneccl::Communicator),
}

/// What [`crate::Microbench::collectives`] runs on.
#[derive(Debug)]
pub struct Communicator {
    pub(crate) joined: Joined,
    pub(crate) ranks: usize,
}

/// The library's calls for one collective, between device addresses.
pub(crate) fn calls(
    operation: Collective,
    [from, to]: [usize; 2],
    size: usize,
    ranks: usize,
) -> Vec<nccl::Call> {
    use nccl::{Buffers, Call, Reduction};
    let (part, count) = (size / ranks, size / ranks / size_of::<f32>());
    let parts = Buffers { from, to, count };
    // As nccl-tests does it. Only releases from 2.28 on have a call for it.
    let swap = |peer| {
        let (from, to) = (from + peer * part, to + peer * part);
        [Call::Send { from, count, peer }, Call::Receive { to, count, peer }]
    };
    match operation {
        Collective::AllReduce => {
            vec![Call::AllReduce(Buffers { count: count * ranks, ..parts }, Reduction::Sum)]
        }
        Collective::AllGather => vec![Call::AllGather(parts)],
        Collective::ReduceScatter => vec![Call::ReduceScatter(parts, Reduction::Sum)],
        Collective::AllToAll => (0..ranks).flat_map(swap).collect(),
    }
}

/// Runs one collective through the host's memory, and returns the time, copies included.
pub(crate) fn staged(
    communicator: &oneccl::Communicator,
    operation: Collective,
    [input, output]: &mut [Vec<f32>; 2],
    download: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    upload: impl FnOnce(&[u8]) -> Result<(), Error>,
) -> Result<Duration, Error> {
    let start = Instant::now();
    download(bytemuck::cast_slice_mut(input))?;
    match operation {
        Collective::AllReduce => communicator.all_reduce(input, output),
        Collective::AllGather => communicator.all_gather(input, output),
        Collective::ReduceScatter => communicator.reduce_scatter(input, output),
        Collective::AllToAll => communicator.all_to_all(input, output),
    }?;
    upload(bytemuck::cast_slice(output)).map(|()| start.elapsed())
}
