//! Every rendering of a check.

mod junit;
mod metrics;
mod ocp;
mod text;

use accelkit_model::Check;
pub use junit::to_junit;
pub use metrics::to_metrics;
pub use ocp::to_ocp;
use serde::Serialize;
pub use text::{details, line};

pub fn to_json(check: &Check) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        check: &'a Check,
        summary: String,
    }
    crate::to_json(&Document { check, summary: line(check) })
}
