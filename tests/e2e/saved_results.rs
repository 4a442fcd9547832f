//! `report`, and what becomes of a result file when its name is used again.

use accelkit_test_support::succeed;
use serde_json::json;

use crate::program::{BINARY, Host, assert_mentions, case_file};

const QUICK: &str = "burn -d cpu -s 16 -i 2";

fn names(host: &Host, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(host.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn files_of_earlier_releases_are_shown_in_every_format() {
    let host = Host::new();
    for (kind, status, said) in
        [("burn", 1, "nvidia:1"), ("bench", 0, "bandwidth"), ("links", 1, "link")]
    {
        let text = std::fs::read_to_string(case_file(&format!("saved/run-1-{kind}.json"))).unwrap();
        host.write("run.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
        for format in ["table", "markdown", "csv", "html", "json"] {
            let ended = host.run(&format!("report run.json --format {format}")).expect(status);
            assert_mentions(ended.out, &[said]);
        }
    }
}

#[test]
fn page_has_each_reading_over_time_and_a_files_text_stays_text() {
    let host = Host::new();
    let text = std::fs::read_to_string(case_file("saved/run-1-burn.json")).unwrap();
    host.write("run.json", text.replace("NVIDIA H100", "<script>\\u001b[2J|"));
    let ended = host.run("report run.json -o run.html").expect(1);
    let page = std::fs::read_to_string(host.path("run.html")).unwrap();
    assert_mentions(
        &page,
        &["Speed: ", "Temperature, °C", "Power, W", "Clock, MHz", "&lt;script&gt;"],
    );
    assert!(!page.contains("<script") && !ended.out.contains('\x1b'));
    assert_mentions(host.run("report run.json -o run.json").expect(1).err, &["one of the inputs"]);
}

#[test]
fn what_is_no_result_is_refused_in_plain_words() {
    let host = Host::new();
    for (contents, said) in [
        ("", "it is empty"),
        ("name,time", "it is not a result file"),
        (r#"{"schema": "accelkit.run/1", "#, "cut short"),
        (r#"{"schema": "accelkit.run/2"}"#, "Update accelkit"),
        (r#"{"schema": "accelkit.run/1"}"#, "missing field"),
        (
            r#"{"schema": "accelkit.error/1", "error": {"message": "no driver"}}"#,
            "no result: no driver",
        ),
    ] {
        host.write("run.json", contents);
        assert_mentions(host.run("report run.json").expect(2).err, &[said]);
    }
    for line in ["report absent", "fleet absent", "compare absent absent"] {
        assert_mentions(host.run(line).expect(2).err, &["no such file or directory"]);
    }
}

#[test]
fn rerun_keeps_a_failure_beside_its_result_and_says_so() {
    let host = Host::new();
    let burn =
        |flags: &str, status| host.run(&format!("{QUICK} -o out/r.json {flags}")).expect(status);
    burn("--inject nan --seed 1", 1);
    burn("-s 0", 2);
    assert_eq!(names(&host, "out"), ["r.json"]);
    burn("--inject nan --seed 2", 1);
    let ended = burn("--strict", 0);
    let all = names(&host, "out");
    let seed =
        |name: &String| host.read_json(&format!("out/{name}")).unwrap()["settings"]["seed"].clone();
    assert_eq!(json!([all.len(), seed(&all[1]), seed(&all[2])]), json!([3, 1, 2]));
    assert_mentions(ended.out, &["the last run failed", &all[2]]);
    assert_mentions(host.run("fleet out").expect(0).out, &["earlier-failure"]);
    assert!(!burn("", 0).out.contains("earlier-failure"));
    assert_eq!(names(&host, "out"), all);
}

#[test]
fn run_that_cannot_be_saved_leaves_no_old_pass() {
    let (host, files) = (Host::new(), "-o out/r.json --junit out/r.xml --html out/r.html");
    host.run(&format!("{QUICK} {files}")).expect(0);
    // No file can grow, as on a full disk.
    let script = format!(
        "trap '' XFSZ; ulimit -f 0; {BINARY} {QUICK} {files} --inject nan 2>&1; echo status $?"
    );
    let said = succeed(host.command("bash").args(["-c", &script]));
    assert_mentions(said, &["cannot be written", "renamed to", "status 1"]);
    assert_eq!(names(&host, "out"), ["r.html.outdated", "r.json.outdated", "r.xml.outdated"]);
}

#[test]
fn names_hold_the_host_the_job_and_one_time_and_their_folders_are_made() {
    let host = Host::new().with("SLURMD_NODENAME", "n1").with("SLURM_JOB_ID", "70");
    let ended =
        host.run(&format!("{QUICK} -o a/%j/%h-%t.json.html --html a/%j/%h-%t.page")).expect(0);
    let made = names(&host, "a/70");
    assert!(made[0].starts_with("n1-20") && made[0].len() == "n1-20270104T093000Z.json.html".len());
    assert_eq!(made[1], made[0].replace("json.html", "page"));
    assert_mentions(ended.err, &["-o writes JSON", "--html"]);
    assert_eq!(host.read_json(&format!("a/70/{}", made[0])).unwrap()["verdict"], "pass");
}

#[test]
fn page_of_a_burn_that_tested_nothing_keeps_no_old_pass() {
    let host = Host::new();
    host.run(&format!("{QUICK} --html r.html")).expect(0);
    host.run("burn -d all --html r.html").expect(3);
    assert_mentions(
        std::fs::read_to_string(host.path("r.html")).unwrap(),
        &["inconclusive", "no GPU"],
    );
}
