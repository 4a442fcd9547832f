//! The specification of a site's nodes, which `check` learns, reads and holds a node against.

mod differences;
mod file;
mod floors;
mod learn;
mod node;
mod values;

pub use differences::Match;
pub use file::Spec;
pub use learn::learn;
pub use node::Node;
