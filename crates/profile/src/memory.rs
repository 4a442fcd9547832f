//! Asks the drivers, while a profile lasts, how much memory this process and its descendants hold.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use accelkit_device::{Inventory, Sysroot};
use accelkit_health::{DevicePeak, Peaks};

const INTERVAL: Duration = Duration::from_millis(200);

/// Dropping it ends its thread.
#[derive(Debug)]
pub(crate) struct MemoryWatch {
    stop: Sender<()>,
    thread: JoinHandle<(Inventory, Vec<DevicePeak>)>,
}

impl MemoryWatch {
    pub(crate) fn start(mut inventory: Inventory, root: &Sysroot) -> io::Result<Self> {
        let gpus = inventory.devices.iter().filter(|it| it.gpu && it.is_visible());
        let gpus: Vec<_> = gpus.map(|device| device.id).collect();
        let is_needed = !gpus.is_empty();
        let read = move |inventory: &mut Inventory| {
            let one = |&id| {
                inventory.read_usage(id);
                inventory.pick(&[id])
            };
            gpus.iter().flat_map(one).collect::<Vec<_>>()
        };
        let mut peaks = Peaks::of_this_process(read(&mut inventory), root);
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let mut goes_on = is_needed;
            while goes_on {
                goes_on = stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout);
                let devices = read(&mut inventory);
                peaks.members();
                peaks.leave_out(inventory.probe_pids());
                peaks.observe_devices(&devices);
            }
            (inventory, peaks.devices)
        })?;
        Ok(Self { stop, thread })
    }

    /// Takes a last reading.
    pub(crate) fn finish(self) -> (Inventory, Vec<DevicePeak>) {
        drop(self.stop);
        self.thread.join().expect("the watch does not panic")
    }
}
