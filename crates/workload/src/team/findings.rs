//! What team tests find beyond each device's own stats.

use accelkit_model::{
    Collectives, DeviceId, Fault, Links, Measurement, Network, Problem, Pulses, Run, Skipped,
    Unapplied,
};

use crate::policy::Policy;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Each fails a test's result on a device, unless `--allow` names its code.
    pub faults: Vec<(&'static str, DeviceId, Fault)>,
    /// Each fails the run, and no device, with the same exception.
    pub failures: Vec<Problem>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub notes: Vec<Problem>,
    pub collectives: Vec<Collectives>,
    pub network: Option<Network>,
    pub measurements: Vec<Measurement>,
    pub skipped: Vec<Skipped>,
    pub unapplied: Vec<Unapplied>,
    pub links: Option<Links>,
    pub pulses: Option<Pulses>,
}

impl Findings {
    /// For a run that has its results.
    pub(crate) fn add_to(&self, run: &mut Run, policy: &Policy) {
        for (test, device, fault) in &self.faults {
            let found =
                run.results.iter().position(|it| it.device.id == *device && it.test == *test);
            found.into_iter().for_each(|index| policy.condemn(run, index, fault.clone()));
        }
        for failure in &self.failures {
            let is_allowed = policy.allow.contains(&failure.code);
            (if is_allowed { &mut run.warnings } else { &mut run.failures }).push(failure.clone());
        }
        run.links.clone_from(&self.links);
        run.pulses.clone_from(&self.pulses);
        run.problems.extend_from_slice(&self.problems);
        run.warnings.extend_from_slice(&self.warnings);
        run.notes.extend_from_slice(&self.notes);
        run.collectives.clone_from(&self.collectives);
        run.network.clone_from(&self.network);
        run.measurements.extend_from_slice(&self.measurements);
        run.skipped.extend_from_slice(&self.skipped);
        run.unapplied.extend_from_slice(&self.unapplied);
    }
}
