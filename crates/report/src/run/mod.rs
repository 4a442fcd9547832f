//! A burn or a benchmark as people read it, whether it has just ended or was saved long ago.

mod bench_summary;
mod charts;
mod collectives;
mod conclusion;
mod evidence;
mod findings;
mod grid;
mod links;
mod page;
mod pulses;
mod saved;
mod summary;
mod teamwork;

pub use conclusion::last_line;
pub use page::problem_to_html;
pub use saved::{Saved, keep_failure};
