//! Gives each rank its device, its variables and its processors.

use accelkit_device::{
    Inventory, SelectError, Selection, Sysroot, processors_of_node, runtime_identity,
};
use accelkit_model::{Code, Device, DeviceId, EnvChange, Problem};
use accelkit_os::allowed_among;

use crate::Cluster;

const MAX_PROCESSES: u64 = 1024;

/// Reads how many processes to start on one node.
pub fn process_count(text: &str) -> Result<usize, String> {
    accelkit_model::ranges::whole_number(text, 1..=MAX_PROCESSES).map(|count| count as usize)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Its own device alone.
    Own,
    /// All the chosen devices of its vendor.
    Group,
}

#[derive(Clone, Debug)]
pub struct Rank {
    /// In the whole job.
    pub rank: u64,
    pub device: DeviceId,
    /// Its device's number, as it sees it.
    pub ordinal: u32,
    pub environment: EnvChange,
    /// Those next to its device, if they are known.
    pub processors: Vec<usize>,
}

/// The devices for other people's code. Integrated graphics count only where there is no other GPU,
/// and a GPU that was asked for but is broken is an error, since a job must not quietly shrink.
pub fn choose(inventory: &Inventory, list: &str) -> Result<Selection, SelectError> {
    let has_discrete = inventory.devices.iter().any(|it| it.gpu && !it.is_integrated());
    let selection = inventory.select(list, |_| !has_discrete)?;
    let broken = selection.devices.iter().filter_map(Device::blocking_problem);
    let first = selection.left_out.iter().cloned().chain(broken).next();
    first.map_or(Ok(selection), |problem| Err(SelectError::NothingUsable(problem)))
}

/// `count` ranks take the devices in turn. The warning says that one's ordinal is not its local rank.
pub fn place(
    inventory: &Inventory,
    (devices, count): (&[Device], usize),
    visibility: Visibility,
    (cluster, root): (&Cluster, &Sysroot),
) -> (Vec<Rank>, Option<Problem>) {
    let owned = || devices.iter().cycle().take(count);
    let round = cluster.round(count);
    let first = round.first_rank;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let rank = |(local, device): (u64, &Device)| {
        let seen = if visibility == Visibility::Group { devices } else { &[] };
        let (mut environment, ordinal) = inventory.pin_among(device, seen);
        let node = device.readings.numa_node;
        let processors =
            node.map(|node| allowed_among(&processors_of_node(root, node))).unwrap_or_default();
        let neighbours = owned().filter(|other| other.readings.numa_node == node).count();
        let nearby = if processors.is_empty() { cores } else { processors.len() / neighbours };
        let numbers = [
            ("LOCAL_RANK", local),
            ("LOCAL_WORLD_SIZE", count as u64),
            ("TORCHELASTIC_MAX_RESTARTS", 0),
        ];
        let words = [("ROLE_NAME", "default"), ("TORCHELASTIC_RUN_ID", &cluster.run_id)];
        let defaults = [
            ("OMP_NUM_THREADS", nearby.min(cores / count).max(1)),
            ("PYTHONUNBUFFERED", 1),
            ("TORCH_NCCL_ASYNC_ERROR_HANDLING", 1),
        ];
        let defaults = defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
        let set = &mut environment.set;
        set.extend(round.variables(local));
        set.extend(numbers.map(|(name, value)| (name.to_owned(), value.to_string())));
        set.extend(words.map(|(name, value)| (name.to_owned(), value.to_owned())));
        set.extend(defaults.map(|(name, value)| (name.to_owned(), value.to_string())));
        Rank { rank: first + local, device: device.id, ordinal, environment, processors }
    };
    let ranks: Vec<Rank> = (0..).zip(owned()).map(rank).collect();
    let is_astray =
        |(it, device): &(&Rank, &Device)| device.gpu && u64::from(it.ordinal) != it.rank - first;
    let warning =
        ranks.iter().zip(owned()).find(is_astray).map(|(Rank { rank, device, ordinal, .. }, _)| {
            let message = format!(
                "rank {rank} sees {device} as device {ordinal}, but its LOCAL_RANK is {}",
                rank - first
            );
            Problem::new(
                Code::OrdinalDiffers,
                message,
                "Take the device's index from ACCELKIT_DEVICE_ORDINAL.",
            )
        });
    (ranks, warning)
}

/// Tells senders which GPUs a process takes tensors on, as a list of `vendor/identity`.
/// A part of a card, such as a MIG instance, shares nothing.
pub fn transfer_names<'a>(devices: impl IntoIterator<Item = &'a Device>) -> String {
    /// The list must fit into a greeting.
    const MOST: usize = 96;
    let name =
        |device: &Device| Some(format!("{}/{}", device.id.vendor, runtime_identity(device)?));
    devices.into_iter().filter_map(name).take(MOST).collect::<Vec<_>>().join(",")
}
