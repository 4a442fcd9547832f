//! Profiles: where the devices' time went, by kernel, copy, range and operator.
//!
//! A tracer's records or another tool's file fill a [`Trace`]. `attribution` gives each piece of work
//! to the range and the operator that launched it, and the trace then becomes a [`Profile`], which is
//! what is saved, shown and compared.

mod attribution;
mod document;
mod events;
pub(crate) mod import;
mod names;
mod perfetto;
mod timeline;
mod timing;
mod trace;
mod view;

pub use document::{Grouping, Profile, ProfiledDevice, SCHEMA, Source};
pub(crate) use document::{Kind, Row};
pub use events::SpanKind;
pub use names::CopyKind;
pub(crate) use names::short_name;
pub use perfetto::save_trace;
pub use trace::{Activity, Name, Trace, Work};
pub(crate) use view::time_text;
