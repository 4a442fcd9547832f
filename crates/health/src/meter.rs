//! The peak memory of this process and its descendants over one stretch after another, such as tests.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use accelkit_device::{Inventory, Sysroot};
use accelkit_model::DeviceId;
use serde::Serialize;

use crate::Peaks;
use accelkit_os::process_tree::resident_bytes;

const INTERVAL: Duration = Duration::from_millis(10);

/// The host and the device have a thread each, so that a slow driver costs only its own samples.
/// Both end soon after the meter is dropped.
#[derive(Debug)]
pub struct Meter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// These two are locked for the whole of a sample, and before `peaks`.
    gpu: Option<(Mutex<Inventory>, DeviceId)>,
    host: Mutex<HostPeak>,
    peaks: Mutex<Peaks>,
}

#[derive(Debug, Default)]
struct HostPeak {
    bytes: u64,
    at_start: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub host_bytes: u64,
    pub host_bytes_at_start: u64,
    /// `None` with no GPU, or if the driver's figures cannot be attributed to these processes.
    pub device_bytes: Option<u64>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn host_bytes(&self) -> u64 {
        let members = lock(&self.peaks).members();
        resident_bytes(&members)
    }

    fn sample_host(&self) {
        let mut host = lock(&self.host);
        host.bytes = host.bytes.max(self.host_bytes());
    }

    fn sample_device(&self) {
        let Some((inventory, id)) = &self.gpu else { return };
        let mut inventory = lock(inventory);
        inventory.read_usage(*id);
        let mut peaks = lock(&self.peaks);
        peaks.leave_out(inventory.probe_pids());
        peaks.observe_devices(&inventory.pick(&[*id]));
    }
}

impl Meter {
    /// `gpu` is an inventory, and the device in it to watch.
    pub fn start(mut gpu: Option<(Inventory, DeviceId)>, root: &Sysroot) -> std::io::Result<Self> {
        let before = gpu.as_mut().map(|(inventory, id)| {
            inventory.read_usage(*id);
            inventory.pick(&[*id])
        });
        let mut peaks = Peaks::of_this_process(before.unwrap_or_default(), root);
        peaks.leave_out(gpu.iter().flat_map(|(inventory, _)| inventory.probe_pids()));
        let gpu = gpu.map(|(inventory, id)| (Mutex::new(inventory), id));
        let shared = Arc::new(Shared { gpu, host: Mutex::default(), peaks: Mutex::new(peaks) });
        let samplers: [fn(&Shared); 2] = [Shared::sample_host, Shared::sample_device];
        for sample in samplers.into_iter().take(1 + usize::from(shared.gpu.is_some())) {
            let shared = Arc::downgrade(&shared);
            std::thread::Builder::new().spawn(move || repeat(&shared, sample))?;
        }
        Ok(Self(shared))
    }

    /// Starts a stretch.
    pub fn begin(&self) {
        // A reading that is under way belongs to the last stretch.
        let _reading = self.0.gpu.as_ref().map(|(inventory, _)| lock(inventory));
        let mut host = lock(&self.0.host);
        lock(&self.0.peaks).reset();
        let bytes = self.0.host_bytes();
        *host = HostPeak { bytes, at_start: bytes };
    }

    /// The peaks since [`Self::begin`], with this moment included.
    pub fn usage(&self) -> Usage {
        self.0.sample_host();
        self.0.sample_device();
        let (host, peaks) = (lock(&self.0.host), lock(&self.0.peaks));
        Usage {
            host_bytes: host.bytes,
            host_bytes_at_start: host.at_start,
            device_bytes: peaks.devices.first().and_then(|device| device.peak_memory_bytes),
        }
    }
}

fn repeat(shared: &Weak<Shared>, sample: fn(&Shared)) {
    loop {
        let start = Instant::now();
        if shared.upgrade().map(|shared| sample(&shared)).is_none() {
            return;
        }
        // Even after a slow sample there is a pause, in which others can take the locks.
        std::thread::sleep(INTERVAL.saturating_sub(start.elapsed()).max(INTERVAL / 10));
    }
}
