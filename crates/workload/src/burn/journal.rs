//! The journal's words for what a burn's devices are doing.

use std::collections::BTreeMap;

use accelkit_health::Journal;
use accelkit_model::id_ranges;

use super::device::Progress;
use crate::Stage;

/// Notes a step such as `bf16 on nvidia:0-6; memory on nvidia:7`, unless no device is at work.
pub(super) fn note(journal: &mut Journal, progress: &[Progress]) {
    let mut by_test = BTreeMap::<_, Vec<_>>::new();
    for one in progress.iter().filter(|it| it.stage != Stage::Ended && !it.label.is_empty()) {
        by_test.entry(one.label).or_default().push(one.device);
    }
    let steps =
        by_test.into_iter().map(|(test, ids)| format!("{test} on {}", id_ranges::compress(ids)));
    let step = steps.collect::<Vec<_>>().join("; ");
    if !step.is_empty() {
        journal.step(&step);
    }
}
