//! `report` on other profilers' files, and the trace for Perfetto.

use accelkit_test_support::succeed;
use serde_json::{Value, json};

use crate::machine::assert_has;
use crate::profile::row;
use crate::program::{Host, assert_mentions, case_file, column};

/// Events as torch's profiler writes them. Times are in microseconds.
#[derive(Default)]
pub struct TorchTrace(pub Vec<Value>);

impl TorchTrace {
    pub fn span(
        &mut self,
        category: &str,
        name: &str,
        thread: u32,
        [start, length]: [f64; 2],
    ) -> &mut Self {
        let args = json!({"Input Dims": [[], ["]}"]]});
        self.0.push(json!({"ph": "X", "cat": category, "name": name, "pid": 70, "tid": thread, "ts": start, "dur": length, "args": args}));
        self
    }

    /// A kernel on device 0, or a copy of 4000 bytes, and the call that launches it.
    pub fn work(
        &mut self,
        name: &str,
        (thread, launched): (u32, f64),
        [start, length]: [f64; 2],
    ) -> &mut Self {
        let (correlation, is_copy) = (self.0.len() + 1, name.starts_with("Memcpy"));
        let (call, category) = if is_copy {
            ("cudaMemcpyAsync", "gpu_memcpy")
        } else {
            ("cudaLaunchKernel", "kernel")
        };
        let args = json!({"device": 0, "stream": 7, "correlation": correlation, "bytes": is_copy.then_some(4000)});
        self.0.push(json!({"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7, "ts": start, "dur": length, "args": args}));
        let args = json!({"correlation": correlation});
        self.0.push(json!({"ph": "X", "cat": "cuda_runtime", "name": call, "pid": 70, "tid": thread, "ts": launched, "dur": 0.5, "args": args}));
        self
    }

    pub fn text(&self) -> String {
        let document =
            json!({"deviceProperties": [{"id": 0, "name": "H100"}], "traceEvents": self.0});
        serde_json::to_string_pretty(&document).unwrap()
    }
}

fn two_steps() -> TorchTrace {
    let mut trace = TorchTrace::default();
    for (step, at) in [(8, 1000.0), (9, 2000.0)] {
        trace
            .span("user_annotation", &format!("ProfilerStep#{step}"), 1, [at, 900.0])
            .span("user_annotation", "forward", 1, [at + 10.0, 100.0])
            .span("cpu_op", "aten::linear", 1, [at + 20.0, 50.0])
            .span("cpu_op", "aten::addmm", 1, [at + 30.0, 30.0])
            .work("_Z5sgemmIfEvPT_", (1, at + 40.0), [at + 100.0, at / 10.0])
            .span("cpu_op", "MyBackward", 2, [at + 200.0, 20.0])
            .work("scale \"x\"", (2, at + 210.0), [at + 400.0, 10.125])
            .work("Memcpy HtoD (Pinned -> Device)", (1, at + 950.0), [at + 405.0, 20.0]);
    }
    let args =
        json!({"Device Type": 1, "Device Id": 0, "Total Allocated": 512, "Total Reserved": 2048});
    trace.0.push(json!({"ph": "i", "name": "[memory]", "ts": 1, "args": args}));
    trace
}

#[track_caller]
fn read(text: impl AsRef<[u8]>, status: i32) -> Value {
    let host = Host::new();
    host.write("file", text);
    host.json("report file", status)
}

fn totals(rows: &Value) -> Vec<(String, u64, f64)> {
    let one = |row: &Value| {
        let micros = (row["total_seconds"].as_f64().unwrap() * 1e9).round() / 1e3;
        (row["name"].as_str().unwrap().to_owned(), row["calls"].as_u64().unwrap(), micros)
    };
    rows.as_array().unwrap().iter().map(one).collect()
}

#[track_caller]
fn assert_totals(rows: &Value, expected: &[(&str, u64, f64)]) {
    let expected: Vec<_> =
        expected.iter().map(|&(name, calls, time)| (name.to_owned(), calls, time)).collect();
    assert_eq!(totals(rows), expected);
}

#[test]
fn torchs_trace_gives_kernels_copies_ranges_operators_and_idle_time() {
    let profile = read(two_steps().text(), 0);
    assert_totals(
        &profile["kernels"],
        &[("void sgemm<float>(float*)", 2, 300.0), ("scale \"x\"", 2, 20.25)],
    );
    let figures = json!({"median_seconds": 150e-6, "min_seconds": 100e-6, "max_seconds": 200e-6, "deviation_seconds": 70.711e-6});
    assert_has(&profile["kernels"][0], figures);
    assert_has(
        &profile["copies"][0],
        json!({"name": "copy host to device", "bytes": 8000, "bytes_per_second": 8000.0 / 40e-6}),
    );
    // The second thread has no range of its own, and takes the step's.
    let ranges = [
        ("ProfilerStep > forward", 2, 300.0),
        ("(outside the ranges)", 1, 40.0),
        ("ProfilerStep", 2, 20.25),
    ];
    assert_totals(&profile["ranges"], &ranges);
    let operators = [
        ("aten::linear", 2, 300.0),
        ("(outside the operators)", 1, 40.0),
        ("MyBackward", 2, 20.25),
    ];
    assert_totals(&profile["operators"], &operators);
    let on_host = [("aten::addmm", 2, 60.0), ("aten::linear", 2, 40.0), ("MyBackward", 2, 40.0)];
    assert_totals(&profile["cpu_operators"], &on_host);
    // Each copy overlaps a kernel, so the two are busy for 25 µs together.
    let device = json!({"id": "gpu:0", "name": "H100", "busy_seconds": 350e-6, "idle_seconds": 975e-6, "longest_idle_seconds": 675e-6, "peak_memory_bytes": 2048});
    assert_eq!(profile["devices"], json!([device]));
}

#[test]
fn trace_reads_alike_however_it_was_saved() {
    let (host, text) = (Host::new(), two_steps().text());
    let whole = read(&text, 0);
    host.write("trace", &text);
    succeed(host.command("gzip").arg("trace"));
    let mut reversed = two_steps();
    reversed.0.reverse();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let header = format!("{{\"distributedInfo\": \"{}\",", "\\\"".repeat(300_000));
    for (at, variant) in [
        std::fs::read(host.path("trace.gz")).unwrap(),
        utf16,
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        serde_json::from_str::<Value>(&text).unwrap().to_string().into(),
        text.replace(
            "\"stream\": 7",
            "\"stream\": 7, \"memory bandwidth (GB/s)\": inf, \"stream\": \"0x0\"",
        )
        .into(),
        text.replace("\"kernel\"", "\"Kernel\"")
            .replace("cuda_runtime", "Runtime")
            .replace("gpu_memcpy", "Memcpy")
            .into(),
        text.replacen('{', &header, 1).into(),
        reversed.text().into(),
    ]
    .into_iter()
    .enumerate()
    {
        let profile = read(variant, 0);
        for part in ["kernels", "copies", "ranges", "operators", "devices"] {
            assert_eq!(profile[part], whole[part], "variant {at}");
        }
    }
}

#[test]
fn events_that_straddle_the_readers_blocks_are_each_read_once() {
    let mut trace = TorchTrace::default();
    for at in 0..5000 {
        // Microseconds since 1970, of which a float keeps no nanoseconds.
        trace.work(&"k\\".repeat(at % 40 + 1), (1, 0.0), [1.7e15 + 10.0 * at as f64, 1.001]);
    }
    let profile = read(trace.text(), 0);
    assert_eq!(column(&profile["kernels"], "calls"), json!(vec![125; 40]));
    assert_has(
        &profile,
        json!({"window_seconds": 0.049_991_001, "kernels.0.total_seconds": 125.125e-6}),
    );
}

#[test]
fn trace_that_lacks_work_is_inconclusive_and_a_broken_one_is_refused() {
    let text = two_steps().text();
    for (damaged, said) in [
        (text[..text.len() * 2 / 3].to_owned(), "cut short"),
        (
            text.replacen('{', r#"{"WARNING": ["Dropped 12 activity records"],"#, 1),
            "dropped records",
        ),
        (text.replacen("\"dur\": 10.125", "\"dur\": -1", 1), "1 event had no valid time"),
        (text.replace("\"kernel\"", "\"other\""), "launched 4 kernels, and the trace has none"),
        (r#"{"traceEvents": []}"#.to_owned(), "no kernel and no copy"),
    ] {
        assert_mentions(&read(damaged, 3)["problems"], &[said]);
    }
    assert_mentions(
        read(text.replacen("\"ts\":", "\"ts\"", 1), 2),
        &["its JSON is wrong near byte"],
    );
}

const NSYS: &str = "\
Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
75.0,1500000,1000,1500.0,1400.5,1000,9000,20.5,\"add(float *, int)\"
25.0,500000,2,250000.0,250000.0,240000,260000,14142.1,ampere_sgemm_32x32_nn
";
const NSYS_LOG: &str = "\
[5/8] Executing 'cuda_api_sum' stats report

 Time (%)  Total Time (ns)  Num Calls  Name
 --------  ---------------  ---------  ----------
    100.0        9,000,000          3  cudaMalloc

[6/8] Executing 'cuda_gpu_kern_sum' stats report

 Time (%)  Total Time (ns)  Instances  Med (ns)            Name
 --------  ---------------  ---------  ---------  ---------------------
     75.0        1,500,000      1,000    1,400.5  add(float *, int)
     25.0          500,000          2  250,000.0  ampere_sgemm_32x32_nn

 Time (%)  Total Time (ns)  Count           Operation
 --------  ---------------  -----  ----------------------------
    100.0          400,000      4  [CUDA memcpy Host-to-Device]

 Total (MB)  Count           Operation
 ----------  -----  ----------------------------
      8.000      4  [CUDA memcpy Host-to-Device]
";
pub const ROCPROF: &str = "\
\"Name\",\"Calls\",\"TotalDurationNs\",\"AverageNs\",\"Percentage\"
\"add(float *, int) [clone .kd]\",1000,1500000,1500,75.0
\"ampere_sgemm_32x32_nn.kd\",2,500000,250000,25.0
";

#[test]
fn summaries_of_nsys_and_rocprof_give_the_same_rows_in_each_of_their_forms() {
    let in_german = NSYS_LOG
        .replace(", int", "~")
        .replace(',', "^")
        .replace('.', ",")
        .replace('^', ".")
        .replace('~', ", int");
    let by_spreadsheet =
        NSYS.replace(", int", "~").replace(',', ";").replace('.', ",").replace('~', ", int");
    let in_milliseconds = "Time(%),Total Time (ms),Instances,Name\n75,1.5,1000,\"add(float *, int)\"\n25,0.5,2,ampere_sgemm_32x32_nn";
    let after_chatter = format!(
        "Processing [r.sqlite] with [cuda_gpu_kern_sum.py]...\r\n{}",
        NSYS.replace('\n', "\r\n")
    );
    let edited = NSYS.replace("Instances", "INSTANCES").replace("\n25.0", "\n\n,,,,,,,,\n25.0")
        + "Total,2000000,1002,,,,,,\n";
    let saved = [&in_german, &by_spreadsheet, in_milliseconds, &after_chatter, &edited];
    for text in [NSYS, NSYS_LOG, ROCPROF].into_iter().chain(saved) {
        let expected = [("add(float *, int)", 1000, 1500.0), ("ampere_sgemm_32x32_nn", 2, 500.0)];
        assert_totals(&read(text, 0)["kernels"], &expected);
    }
    assert_has(
        &read(NSYS, 0),
        json!({"source": "nsys", "copies": null, "kernels.1.kind": "matrix-product"}),
    );
    assert_has(
        row(&read(in_german, 0)["copies"], "copy host to device"),
        json!({"calls": 4, "bytes": 8_000_000}),
    );
    assert_mentions(read(&NSYS[..NSYS.len() - 40], 2), &["line 3 is cut short"]);
    assert_mentions(read(NSYS.replace("500000,2", "n/a,2"), 2), &["line 3", "lacks a number"]);
    assert_mentions(&read(NSYS_LOG.repeat(2), 0)["warnings"], &["only the first table"]);
    let of_calls =
        ROCPROF.replace("add(float *, int) [clone .kd]", "hipMalloc").replace("ampere", "hipFree");
    assert_mentions(read(of_calls, 2), &["not a result file"]);
}

#[test]
fn rocprofs_dispatches_give_medians_and_idle_time() {
    let table = "\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Kernel_Name\",\"Start_Timestamp\",\"End_Timestamp\"\n\
                 \"KERNEL_DISPATCH\",\"Agent 2\",1,\"f(int, int)\",1000,3000\n\
                 \"KERNEL_DISPATCH\",\"Agent 2\",1,\"f(int, int)\",7000,11000\n";
    let expected = json!({"kernels.0.median_seconds": 3e-6, "devices.0.id": "gpu:2", "devices.0.idle_seconds": 4e-6});
    assert_has(&read(table, 0), expected);
    assert_mentions(&read(&table[..table.len() - 8], 3)["problems"], &["line 3"]);
}

#[test]
fn trace_for_perfetto_has_every_slice_and_none_that_overlaps_in_its_lane() {
    let host = Host::new();
    host.write("torch.json", two_steps().text());
    host.run("report torch.json -o saved.json").expect(0);
    host.run("report saved.json --trace trace.json").expect(0);
    let trace = host.read_json("trace.json").unwrap();
    let named = |name: &str| -> Value {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        events.filter(|event| event["name"] == name).cloned().collect()
    };
    assert_eq!(column(&named("process_name"), "args.name"), json!(["host", "gpu:0"]));
    assert_eq!(column(&named("scale \"x\""), "ts"), json!([400.0, 1400.0]));
    assert_eq!(column(&named("sgemm<float>"), "dur"), json!([100.0, 200.0]));
    let lane = |name| named(name)[0]["tid"].clone();
    assert!(
        lane("forward") == lane("ProfilerStep")
            && lane("copy host to device") != lane("scale \"x\"")
    );
    host.write("summary.csv", NSYS);
    assert_mentions(
        host.run("report summary.csv --trace t.json").expect(2).err,
        &["does not say when"],
    );
    assert_mentions(
        host.run("report saved.json --trace saved.json").expect(2).err,
        &["one of the inputs"],
    );
}

#[test]
fn profile_of_an_earlier_release_is_shown_compared_and_exported() {
    let host = Host::new();
    let text = std::fs::read_to_string(case_file("saved/profile-1.json")).unwrap();
    host.write("p.json", text.replace("\"tick\"", r#""=<b>\u001b[2J|tick""#));
    for (format, name) in [
        ("table", "=<b>\u{fffd}[2J|tick"),
        ("csv", ",'=<b>"),
        ("html", "=&lt;b&gt;"),
        ("markdown", "\\|tick"),
    ] {
        for line in ["report p.json --trace t.json", "compare p.json p.json"] {
            let out = host.run(&format!("{line} --format {format}")).expect(0).out;
            assert_mentions(&out, &[name.trim_start_matches(','), "other"]);
        }
    }
    host.write("p.json", text.replace("profile/1", "profile/2"));
    assert_mentions(host.run("report p.json").expect(2).err, &["update accelkit"]);
}
