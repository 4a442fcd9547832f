//! What a launcher asks of whoever can test its devices.

use accelkit_model::Problem;
use accelkit_os::Signals;

/// An interruption of `signals` cuts either call short.
pub trait DeviceCheck: Send {
    /// Before the ranks start, so that what drivers report while they run is kept.
    fn watch(&mut self, signals: &Signals);
    /// After the ranks and their descendants have ended.
    fn diagnose(&mut self, signals: &Signals) -> Diagnosis;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Diagnosis {
    /// Every device computed correctly, and none has shown a fault.
    Passed,
    /// Evidence against a device or a link, which was not there when the ranks started.
    HardwareFailed(Problem),
    /// A device cannot be relied on, which need not be its own fault or why the ranks failed.
    Unusable(Problem),
    /// No device failed, but one was not tested or is not above suspicion.
    Inconclusive(Problem),
}
