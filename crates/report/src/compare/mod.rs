//! `compare`: two sets of results side by side, and a gate on what got worse.
//!
//! Each `side` is read into one dataset. `identity` and `join` pair its figures, `values` brings a
//! pair to one unit, and `judge` gives it a status by the `policy`'s threshold and by the noise of
//! its `history` or its `samples`. `remarks` and `source_checks` add what no one row shows, and
//! `profiles` what is particular to two profiles.

mod charts;
mod comparison;
mod devices;
mod evaluation;
mod history;
mod identity;
mod join;
mod judge;
mod junit;
mod policy;
mod profiles;
mod quantiles;
mod remarks;
mod row;
mod rules;
mod samples;
mod side;
mod source_checks;
mod suite;
mod threshold_file;
mod values;
mod view;

pub use comparison::{Comparison, compare};
pub use junit::JunitFile;
pub use row::Status;
pub use rules::{Rules, threshold};
pub use side::Input;

#[cfg(test)]
mod tests;
