//! The order of `selftest`'s checks. Those that matter most come first, in case time runs out.

use std::time::{Duration, Instant};

use accelkit_compute::Size;
use accelkit_device::{Inventory, Settings};
use accelkit_model::selftest::{Check, Report};
use accelkit_model::{Device, DeviceId, Verdict};
use accelkit_os::kernel_release;
use accelkit_report::redact;

use super::backends::{DeviceChecks, pace_of_load};
use super::findings::Findings;
use super::pace::{Pace, volume};
use super::protocol::Ended;
use super::supervisor::Supervisor;
use super::{burns, masks, profile, snapshot, torch};
use crate::runner::placement::Placement;
use crate::{Failure, Request};

/// Ragged, and around the edges of tiles.
const SIZES: [Size; 4] =
    [Size::square(17), Size::square(129), Size { m: 33, n: 530, k: 600 }, Size::square(528)];
/// It has more tiles than a GPU has units, so that persistent kernels loop.
const GPU_SIZE: Size = Size { m: 2304, n: 2048, k: 256 };

#[derive(Clone, Debug)]
pub struct Options {
    /// A comma list, as `-d` takes it.
    pub devices: String,
    /// For checking products, with the last for the load and the speeds too. Empty is the default.
    pub sizes: Vec<Size>,
    pub load: Duration,
    pub time_limit: Duration,
}

/// `watch` is told each check as it ends. Nothing in the report identifies the machine or its users.
pub fn run(
    options: &Options,
    settings: &Settings,
    watch: &(dyn Fn(&Check) + Sync),
) -> Result<Report, Failure> {
    let supervisor = Supervisor { settings, began: Instant::now(), time_limit: options.time_limit };
    let mut report = Report::begin(kernel_release(), settings.root.is_own());
    let (inventory, at_rest) = snapshot::take(settings, false);
    report.snapshots.push(at_rest);
    report.libraries.extend(inventory.libraries());
    let findings = Findings { report: report.into(), watch };
    // A machine whose GPUs cannot be used is the one whose recording is needed most.
    match inventory.select(&options.devices, |_| true).map_err(Failure::from) {
        Ok(selection) => {
            for problem in selection.left_out {
                findings.add(
                    "list",
                    DeviceId::CPU,
                    Ended::new(Verdict::Inconclusive, problem.message),
                );
            }
            check(selection.devices, &inventory, options, supervisor, &findings)?;
        }
        Err(Failure::NothingTested(problem)) => {
            findings.add("list", DeviceId::CPU, Ended::new(Verdict::Inconclusive, problem.message));
        }
        Err(failure) => return Err(failure),
    }
    let mut report = findings.report().clone();
    report.checks.sort_by_key(|check| check.device);
    let worst = report.checks.iter().filter_map(|check| check.verdict).max();
    report.verdict = worst.unwrap_or(Verdict::Inconclusive);
    report.seconds = supervisor.began.elapsed().as_secs_f64();
    Ok(redact(report))
}

fn check(
    mut devices: Vec<Device>,
    inventory: &Inventory,
    options: &Options,
    supervisor: Supervisor<'_>,
    findings: &Findings<'_>,
) -> Result<(), Failure> {
    devices.retain(|device| {
        let problem = device.blocking_problem();
        let ended = problem.map(|it| Ended::new(Verdict::Inconclusive, it.message));
        ended.map(|ended| findings.add("open", device.id, ended)).is_none()
    });
    let prepare = |device: &Device| -> Result<_, Failure> {
        let usual = SIZES.into_iter().chain(device.gpu.then_some(GPU_SIZE)).collect();
        let may_shrink = options.sizes.is_empty();
        let sizes = if may_shrink { usual } else { options.sizes.clone() };
        let placement = Placement::of(device, None, inventory, supervisor.settings)?;
        Ok(DeviceChecks { id: device.id, placement, sizes, may_shrink, supervisor, findings })
    };
    let all = devices.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
    let proven: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = all.iter().map(|checks| scope.spawn(|| checks.run())).collect();
        threads.into_iter().map(|thread| thread.join().expect("a check does not panic")).collect()
    });
    let opened = devices.iter().zip(all).zip(proven);
    let opened: Vec<_> =
        opened.filter_map(|((device, it), proven)| Some((device, it, proven?))).collect();
    let ids: Vec<DeviceId> = opened.iter().map(|it| it.0.id).collect();
    let mut by_vendor = ids.clone();
    by_vendor.sort();
    let by_vendor = || by_vendor.chunk_by(|a, b| a.vendor == b.vendor);
    for &first in by_vendor().map(|own| &own[0]) {
        let endings = supervisor
            .cut_short()
            .map_or_else(|| masks::check(inventory, first.vendor), |it| vec![it]);
        endings.into_iter().for_each(|ended| findings.add("masks", first, ended));
    }

    let is_first = |device: &Device| {
        opened.iter().find(|it| it.0.name == device.name).is_some_and(|it| it.0.id == device.id)
    };
    let models = || opened.iter().filter(|it| is_first(it.0));
    for (device, checks, proven) in models() {
        let pace = pace_of_load(proven);
        let size = checks.fit(pace, checks.sizes.last().copied().unwrap_or(GPU_SIZE));
        let ended = burns::planted_fault(device.id, (size, pace), supervisor);
        findings.add("planted fault", device.id, ended);
    }
    for (device, checks, proven) in models().filter(|it| it.0.id != DeviceId::CPU) {
        let endings = profile::check(checks, &inventory.devices, proven);
        endings.into_iter().for_each(|ended| findings.add("profile", device.id, ended));
    }
    let asked = options.sizes.last().copied();
    let request = Request { sizes: Vec::from_iter(asked), ..Request::default() };
    let loads = opened.iter().map(|(device, checks, proven)| {
        let (pace, usual) =
            (pace_of_load(proven), request.size_on(device, &checks.placement.target));
        let size = checks.fit(pace, usual);
        ((size != usual).then_some(size), Pace::time(pace, size))
    });
    let (shrunk, products): (Vec<_>, Vec<_>) = loads.unzip();
    // One burn has one size, so all take that of the slowest.
    let smallest = shrunk.into_iter().flatten().min_by(|a, b| volume(*a).total_cmp(&volume(*b)));
    if let Some(product) = products.into_iter().max() {
        burns::load(&ids, (smallest.or(asked), product), options.load, supervisor, findings);
    }
    for (device, checks, proven) in models() {
        checks.time(proven, request.size_on(device, &checks.placement.target));
        let pin = checks.placement.target.environment(inventory.pin(device));
        let ended = torch::compare((device, &pin), supervisor, findings);
        findings.add("torch's speed", device.id, ended.unwrap_or_else(|ended| ended));
    }
    by_vendor().for_each(|own| torch::check_package(own, supervisor, findings));
    Ok(())
}
