//! The result file, `accelkit.run/1`. Users keep these files, so fields are only ever added.

pub(crate) mod causes;
pub(crate) mod collectives;
pub(crate) mod fault;
pub(crate) mod history;
pub(crate) mod judgement;
pub(crate) mod links;
pub(crate) mod load;
pub(crate) mod measurement;
pub(crate) mod pulses;
pub(crate) mod run;
