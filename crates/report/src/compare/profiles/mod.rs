//! Two sides that are profiles. `figures` makes a figure of each kernel's total, which is then joined
//! and judged like a benchmark's. `noise` holds each against what one run can tell, and `attribution`
//! splits its change by cause, and ranks the rows.

mod attribution;
mod figures;
mod noise;
mod totals;
mod view;

pub(super) use attribution::Attribution;
pub(super) use figures::Profiles;
