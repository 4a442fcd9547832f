//! `--full`, `--expect` and `--junit`.

use accelkit_test_support::succeed;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::burn_endings::under_way;
use crate::burn_gpus::{amd_on, nvidia, verdicts};
use crate::burn_health::warnings;
use crate::machine::assert_has;
use crate::program::{Host, assert_mentions, column, signal};

const FULL: &str = "burn --full -s 32 -i 2 --memory 82M --no-autotune";

/// The suite's attributes and each case's name, first element and text, as Python's parser sees them.
fn junit(host: &Host) -> Value {
    let script = "import json, xml.etree.ElementTree as tree; suite = tree.parse('run.xml').getroot()[0]
cases = [[it.get('classname').split('.')[-1], it.get('name'), it[0].tag, it[0].text] for it in suite.iter('testcase')]
print(json.dumps({**suite.attrib, 'cases': cases}))";
    serde_json::from_str(&succeed(host.command("python3").args(["-c", script]))).unwrap()
}

#[test]
fn full_runs_everything_and_ends_with_what_a_return_request_needs() {
    let Some(host) = nvidia(2) else { return };
    host.set("nvidia/1/stuck", "0x4000 5 1");
    let ended = host.run(&format!("{FULL} -o run.json --details")).expect(1);
    let run = host.read_json("run.json").unwrap();
    let results = run["results"].as_array().unwrap()[10..].iter();
    assert_eq!(
        Vec::from_iter(results.map(|it| it["precision"].as_str().or(it["test"].as_str()).unwrap())),
        [
            "memory",
            "fp64",
            "fp32",
            "tf32",
            "fp16",
            "bf16",
            "fp8",
            "int8",
            "link",
            "collective",
            "pulse"
        ]
    );
    assert_mentions(column(&run["skipped"], "test"), &["collective"]);
    // The card's copies would be wrong too, and might be laid to its partner.
    assert_eq!(verdicts(&run).to_string().matches("pass").count(), 18);
    assert_eq!(run["results"][18]["code"], "not-reached");
    assert_has(
        &run["results"][10],
        json!({"verdict": "fail", "device.serial": "1650012", "device.firmware": "96.00.74.00.01"}),
    );
    let (good, bad) = ended.out.split_once("nvidia:1 NVIDIA H100 80GB HBM3: FAIL").unwrap();
    assert_mentions(good, &["nvidia:0 NVIDIA H100 80GB HBM3: PASS", "1650011"]);
    assert_mentions(
        bad,
        &[
            "1650012",
            "0000:12:00.0",
            "96.00.74.00.01",
            "580.65.06",
            "Temperature    41 °C",
            "0x4000",
            "5: read as 1 in 4 words",
        ],
    );
}

#[test]
fn full_has_products_cover_most_of_the_memory() {
    let Some(host) = nvidia(1) else { return };
    host.set("nvidia/0/memory", format!("{} 0", 456 << 20));
    let run = host.json("burn --full --tests gemm -p bf16 -s 64 -i 2", 0);
    assert_eq!(run["results"][0]["memory_planned_bytes"].as_u64().unwrap() >> 20, 205);
    assert_mentions(warnings(&run, "memory-not-covered"), &["nvidia:0 bf16"]);
}

#[test]
fn full_fails_what_doctor_calls_an_error_but_not_old_ecc_errors() {
    let Some(host) = nvidia(4) else { return };
    host.set("nvidia/0/nvlinks", "0".repeat(18));
    host.set("nvidia/1/ecc1", "3");
    host.set("nvidia/2/open", "!15");
    host.set("nvidia/3/width", "8");
    let line = "burn --full --tests memory --memory 1M -i 1";
    let run = host.json(line, 1);
    assert_eq!(verdicts(&run), json!(["fail", "pass", "fail", "pass"]));
    assert_has(
        &run["results"],
        json!({"0.faults.0.code": "nvlink-down", "2.faults.0.kind": "lost"}),
    );
    assert_mentions(
        warnings(&run, "ecc-errors") + &warnings(&run, "pcie-degraded"),
        &["nvidia:1", "nvidia:3 is x8"],
    );
    host.json(&format!("{line} -d nvidia:1,nvidia:3"), 0);
}

#[test]
fn full_does_not_pass_a_node_with_a_card_that_cannot_be_offered() {
    let Some(host) = nvidia(2) else { return };
    host.set("nvidia/1/mig", "1");
    let line = "burn --full --tests memory --memory 1M -i 1";
    assert_eq!(column(&host.json(line, 3)["problems"], "code"), json!(["mig-empty"]));
    host.json(&format!("{line} -d nvidia:0"), 0);
}

#[test]
fn expect_counts_the_usable_cards_of_the_vendors_under_test() {
    let Some(host) = nvidia(2).and_then(|host| amd_on(host, 7, 90402)) else { return };
    host.add_mig(0, 0, "MIG-3d6e1f52-90ab-5c47-8d21-1111aaaa2222");
    host.add_mig(0, 1, "MIG-7b40c9e3-25df-5a18-b6f4-3333bbbb4444");
    let expect =
        |flags: &str, status| host.json(&format!("burn -s 8 -i 1 --expect {flags}"), status);
    assert_eq!(expect("4", 0)["failures"], json!([]));
    let run = expect("5", 1);
    assert_eq!(
        [verdicts(&run), column(&run["failures"], "code")],
        [json!(vec!["pass"; 5]), json!(["missing-gpu"])]
    );
    expect("2 -d nvidia:1", 0);
    expect("3 -d nvidia", 1);
    assert_mentions(warnings(&expect("3 -d cpu", 0), "extra-gpu"), &["4 GPUs can be used"]);
    host.set("nvidia/1/open", "!15");
    assert_mentions(&expect("4", 1)["failures"], &["only 3 of the 4"]);
}

#[test]
fn expect_fails_a_machine_with_nothing_to_test_at_once() {
    let host = Host::new();
    assert_has(&host.json("burn 1h --expect 1", 1), json!({"verdict": "fail", "results": []}));
    host.add_to_bus("0000:11:00.0", (0x10DE, 0x2330), "");
    assert_mentions(
        host.run("burn 1h --expect 8").expect(1).out,
        &["not tested [driver-missing]", "FAIL: only 0 of the 8"],
    );
}

#[test]
fn junit_has_every_verdict_and_keeps_a_drivers_text_as_text() {
    let Some(host) = nvidia(3) else { return };
    host.set("nvidia/0/name", "<b>&amp;\"]]>\u{1}\u{FFFF}");
    host.set("nvidia/0/capability", "8 0");
    host.set("nvidia/1/flip_from", "0");
    host.set("nvidia/2/context", "!999");
    host.run("burn -s 16 -i 1 -p all --expect 4 --junit run.xml").expect(1);
    let suite = junit(&host);
    assert_has(
        &suite,
        json!({
            "tests": "16", "failures": "8", "errors": "1", "skipped": "1", "cases.0.0": "nvidia:0", "cases.0.1": "gemm fp64",
            "cases.0.2": "system-out", "cases.6.2": "failure", "cases.13.2": "error", "cases.15.1": "missing-gpu",
        }),
    );
    assert!(suite["cases"][0][3].as_str().unwrap().starts_with("<b>&amp;\"]]>"));
}

#[test]
fn junit_never_keeps_an_old_pass() {
    let host = Host::new();
    let pass = || host.run("burn -s 8 -i 1 --junit run.xml").expect(0);
    pass();
    assert_has(&junit(&host), json!({"tests": "1", "errors": "0", "failures": "0"}));
    host.run("burn -o run.xml --junit ./run.xml").expect(2);
    host.run("burn -d all --junit run.xml").expect(3);
    assert_has(&junit(&host), json!({"errors": "1", "cases.0.1": "no-gpu"}));
    pass();
    signal(under_way(&host, "1h --junit run.xml").pid(), Signal::KILL);
    assert_has(&junit(&host), json!({"errors": "2", "cases.1.1": "unfinished"}));
}

#[test]
fn bad_limits_are_refused_with_the_remedy() {
    for (flags, remedy) in [
        ("--tests disk", "Choose from gemm, memory"),
        ("--tolerance 101", "from 0 to 100"),
        ("--tolerance nan", "from 0 to 100"),
        ("--max-temp -5", "degrees Celsius"),
        ("--min-tflops inf", "such as 50"),
        ("--min-tflops fp7=1", "fp32"),
        ("--min-tflops bf16=600", "bf16, which is not being run"),
        ("--min-tflops 1 --tests memory", "gemm, which is not being run"),
        ("--expect -1", "a whole number"),
        ("--junit /dev/null/run.xml", "cannot be written"),
    ] {
        assert_mentions(Host::new().run(&format!("burn 1h {flags}")).expect(2).err, &[remedy]);
    }
}
