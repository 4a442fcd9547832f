//! `check --learn`: a specification from a node, if that is a good one and all of it can be seen.

use std::path::PathBuf;

use accelkit_device::Settings;
use accelkit_model::{CheckFinding, Code, Problem, Verdict};
use accelkit_os::system_log;
use accelkit_report::spec::{self, Spec};

use super::deadline::Deadline;
use super::inspection::Inspection;
use super::request::CheckRequest;

#[derive(Debug)]
pub struct Learnt {
    /// `None` unless all of the findings are warnings.
    pub spec: Option<String>,
    pub findings: Vec<CheckFinding>,
}

/// `results` are files or folders from which floors are learnt.
pub fn learn(
    request: &CheckRequest,
    results: &[PathBuf],
    settings: &Settings,
) -> Result<Learnt, Problem> {
    let (host, deadline) = (accelkit_os::host_name(), Deadline::start(request, settings));
    let mut inspection = Inspection::of(request, settings)?;
    let (_, mut findings) = inspection.against(&Spec::default(), &host);
    let node = inspection.node(&host, true);
    let doubt = |problem| CheckFinding::new(problem, Verdict::Inconclusive);
    if let Some((_, problem)) = deadline.cut_short(settings) {
        return Ok(Learnt { spec: None, findings: vec![doubt(problem)] });
    }
    let cards = || node.devices.iter().filter(|it| it.gpu && !it.is_integrated());
    if !node.unlisted.is_empty() || cards().any(|device| !device.is_visible()) {
        let message = "only some of this node's GPUs can be seen from here";
        let remedy = "Learn outside any job or container, with no mask set.";
        findings.push(doubt(Problem::new(Code::NotAccessible, message, remedy)));
    }
    let silent = cards().find(|it| {
        it.pci.is_some() && it.opencl.is_none() && node.topology.placement(it.id).is_none()
    });
    if let Some(cause) = node
        .topology
        .adapters_error
        .clone()
        .or(silent.map(|it| format!("{} did not answer", it.id)))
    {
        let message = format!("the topology cannot be read: {cause}");
        findings.push(doubt(Problem::new(
            Code::SpecUnchecked,
            message,
            concat!("See ", system_log!(), "."),
        )));
    }
    if findings.iter().any(|finding| finding.verdict != Verdict::Pass) {
        return Ok(Learnt { spec: None, findings });
    }
    let (spec, left_out) = spec::learn(&node, results)?;
    findings.extend(left_out.into_iter().map(|problem| CheckFinding::new(problem, Verdict::Pass)));
    Ok(Learnt { spec: Some(spec), findings })
}
