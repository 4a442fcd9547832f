//! A check as the Open Compute Project's test and validation output, version 2.0: a line of JSON
//! for each artifact, with a step for the node and one for each device.

use accelkit_model::{Check, CheckFinding, DeviceId, DeviceRecord, Verdict, describe};
use serde_json::{Value, json};

use super::junit::{findings_of, verdict_of};
use super::text::{described, line};

/// The schema has no null for an optional field.
fn without_nulls(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

fn hardware(device: &DeviceRecord) -> Value {
    without_nulls(json!({
        "hardwareInfoId": device.id,
        "name": device.name,
        "location": device.pci,
        "serialNumber": device.serial,
        "version": device.firmware,
    }))
}

/// Its kind, and its fields.
type Artifact = (&'static str, Value);

fn of_finding(finding: &CheckFinding, device: Option<DeviceId>) -> Artifact {
    let (code, message) = (finding.problem.code, described(finding));
    match finding.verdict {
        Verdict::Fail => {
            let fields = json!({"verdict": code, "type": "FAIL", "message": message, "hardwareInfoId": device});
            ("diagnosis", fields)
        }
        Verdict::Inconclusive => ("error", json!({"symptom": code, "message": message})),
        Verdict::Pass => {
            let severity = if finding.waived { "INFO" } else { "WARNING" };
            ("log", json!({"severity": severity, "message": format!("{code}: {message}")}))
        }
    }
}

fn status(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Inconclusive { "ERROR" } else { "COMPLETE" }
}

fn step(check: &Check, device: Option<DeviceId>) -> Vec<Artifact> {
    let name = device.map_or_else(|| "node".to_owned(), |id| id.to_string());
    let mut artifacts = vec![("testStepStart", json!({"name": name}))];
    let measured =
        check.run.measurements.iter().filter(|it| it.device == device && it.value.is_finite());
    artifacts.extend(measured.map(|it| {
        let name = describe(&it.name, &it.params);
        (
            "measurement",
            json!({"name": name, "value": it.value, "unit": it.unit, "hardwareInfoId": device}),
        )
    }));
    artifacts.extend(findings_of(check, device).into_iter().map(|it| of_finding(it, device)));
    let verdict = verdict_of(check, device);
    if verdict == Verdict::Pass {
        let passed = format!("{}-check-passed", check.level);
        artifacts.push((
            "diagnosis",
            json!({"verdict": passed, "type": "PASS", "hardwareInfoId": device}),
        ));
    }
    artifacts.push(("testStepEnd", json!({"status": status(verdict)})));
    artifacts
}

pub fn to_ocp(check: &Check, command_line: &str) -> String {
    let run = &check.run;
    let start = json!({
        "name": "accelkit check",
        "version": run.versions.accelkit,
        "commandLine": command_line,
        "parameters": without_nulls(json!({"level": check.level, "node": check.node})),
        "dutInfo": {
            "dutInfoId": run.host,
            "name": run.host,
            "hardwareInfos": check.devices.iter().map(hardware).collect::<Vec<_>>(),
            "softwareInfos": [
                {"softwareInfoId": "kernel", "name": "Linux", "version": run.versions.kernel, "softwareType": "SYSTEM"},
            ],
        },
    });
    let mut lines = vec![
        json!({"schemaVersion": {"major": 2, "minor": 0}}),
        json!({"testRunArtifact": {"testRunStart": start}}),
    ];
    let opening = lines.len();
    let devices = check.devices.iter().map(|device| Some(device.id));
    for (id, device) in [None].into_iter().chain(devices).enumerate() {
        lines.extend(step(check, device).into_iter().map(|(kind, fields)| {
            json!({"testStepArtifact": {"testStepId": id.to_string(), kind: without_nulls(fields)}})
        }));
    }
    let result = match run.verdict {
        Verdict::Pass => "PASS",
        Verdict::Inconclusive => "NOT_APPLICABLE",
        Verdict::Fail => "FAIL",
    };
    lines.push(json!({"testRunArtifact": {"log": {"severity": "INFO", "message": line(check)}}}));
    lines.push(json!({"testRunArtifact": {"testRunEnd": {"status": status(run.verdict), "result": result}}}));
    let numbered = |(number, mut line): (usize, Value)| {
        let time = run.finished.filter(|_| number >= opening).unwrap_or(run.started);
        (line["sequenceNumber"], line["timestamp"]) = (json!(number), json!(time));
        format!("{line}\n")
    };
    lines.into_iter().enumerate().map(numbered).collect()
}
