//! The files that `compare` reads, as people and programs really save them.

use serde_json::{Value, json};

use crate::compare::{between, with_cases};
use crate::program::{Host, assert_mentions, case_file, column};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn messy_files_give_the_same_rows_as_clean_ones() {
    let host = with_cases();
    let rows =
        |name: &str| host.json(&format!("compare {name} speed-current.txt"), 1)["rows"].clone();
    let read = |name: &str| std::fs::read_to_string(host.path(name)).unwrap();
    let (clean, sheet, genesis) =
        (rows("speed-baseline.txt"), read("speed-baseline.csv"), read("speed-baseline.txt"));
    let european = sheet.replace(',', ";").replace('.', ",");
    let mut texts = vec![
        european
            .replace("1000000,0", "1.000.000,0")
            .replace("480000,0", "480.000")
            .replace("30000", "30.000"),
        european.replace("5200000", "5\u{a0}200\u{a0}000"),
        format!("sep=;\nCompile time, März;;;;;;\n;;;;;;\n{european};;;;;;\n"),
        format!("Run,42\n\"Speed, by case\"\n{}", sheet.replace("1000000.0", "\"1,000,000.0\"")),
        format!("```\n{}```", sheet.replacen('\n', "\n---,:--,--:\n", 1).replace(',', " | ")),
        sheet.replace('\n', ",checked\n").replacen("checked", "Notes", 1),
        sheet.replace(',', "\t"),
        sheet.replace(',', " , ").replace('\n', " ,\n"),
        sheet.replace("runtime_fps", "Runtime FPS").replace("4096", "4096.0"),
        sheet
            .lines()
            .enumerate()
            .map(|(at, line)| format!("{},{line}\n", "0".repeat(at)))
            .collect(),
        genesis.replace('.', ",").replace('=', " = "),
    ];
    for text in [&sheet, &genesis] {
        texts.extend(["\r\n", "\r", "\n\n \n"].map(|ending| text.replace('\n', ending)));
        texts.extend([
            format!("\u{feff}{text}"),
            format!("Nightly run\n\n# a=1\n{text}"),
            text.trim().to_owned(),
        ]);
        texts.push(text.to_uppercase().replace("CUBES", "cubes").replace("=FIELD", "=field"));
    }
    let marked = format!("\u{feff}{}", european.replace('\n', "\r\n"));
    let latin = [b"M\xe4rz\n", sheet.as_bytes()].concat();
    let encoded = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&genesis, u16::to_le_bytes),
        latin,
    ];
    for bytes in texts.into_iter().map(String::into_bytes).chain(encoded) {
        host.write("messy", &bytes);
        // What only the baseline has keeps its spelling.
        let found = rows("messy").to_string().to_lowercase();
        assert_eq!(found, clean.to_string(), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn bad_file_is_named_with_its_line_and_the_cause() {
    for (text, words) in [
        ("case,time\n\na,1\n\nb,fast", &["line 5", "\"fast\"", "not a number"][..]),
        ("case,time\r\na,12 ms", &["line 2", "\"12 ms\"", "heading"]),
        ("case,time\na,1,5", &["line 2", "\"5\" under no heading"]),
        ("case,size,time\na,1,2\nb,1", &["line 3", "2 of the 3 cells"]),
        ("case,time,Time\na,1,2", &["line 1", "twice"]),
        ("case;time\na;1,234", &["line 2", "could be 1234 or 1.234", "--decimal"]),
        ("case=a|time=1\ncase=b|ti", &["line 2", "key=value"]),
        ("case=a|ti\ncase=b|time=1", &["line 1", "key=value"]),
        ("{\"schema\": \"accelkit.run/1\",\n\"measurements\": [", &["cut short at line 2"]),
        (
            "{\"schema\": \"accelkit.run/1\",\n\"measurements\": 4}",
            &["line 2", "expected a sequence"],
        ),
        ("{\"schema\": \"accelkit.run/2\"}", &["Update accelkit"]),
        ("{\"schema\": \"accelkit.devices/1\"}", &["not a result file"]),
        ("PK\x03\x04\0\0", &["not a text file"]),
        (" \n", &["empty"]),
        ("1,2\n3,4", &["no row of headings"]),
    ] {
        let error = &between("time=1", text, "", 2)["error"];
        let said = format!("{} {}", error["message"].as_str().unwrap(), error["remedy"]);
        assert!(said.starts_with("b: "), "{said}");
        assert_mentions(said, words);
    }
    let marked = between("case=a|time=1.2340", "case;time\na;1,234", "--decimal comma", 0);
    assert_eq!(column(&marked["rows"], "ratio"), json!([1.0]));
    assert_mentions(
        Host::new().run("compare absent absent").expect(2).err,
        &["absent: it cannot be read"],
    );
}

#[test]
fn input_past_the_limit_is_refused_whether_or_not_it_has_a_length() {
    let host = with_cases();
    std::fs::File::create(host.path("huge")).unwrap().set_len(1 << 40).unwrap();
    for name in ["huge", "/dev/zero"] {
        assert_mentions(
            host.run(&format!("compare {name} speed-current.txt")).expect(2).err,
            &["64 MiB"],
        );
    }
}

#[test]
fn cases_that_differ_only_in_spelling_stay_apart_within_a_file() {
    let before = "python,mode,time\n3.1,a,1\n3.10,a,2\n3.12,a,3\n3.12,A,4";
    let after = "python,mode,time\n3.12,A,4\n3.12,a,3\n3.10,a,2\n3.1,a,1";
    assert_eq!(
        column(&between(before, after, "", 0)["rows"], "ratio"),
        json!([1.0, 1.0, 1.0, 1.0])
    );
    let dated = |date: &str| format!("date,case,time\n{date},a,1");
    assert_mentions(
        between(&dated("2027-01-04"), &dated("2027-01-05"), "", 3),
        &["date", "--ignore"],
    );
    between(&dated("2027-01-04"), &dated("2027-01-05"), "--ignore Date", 0);
}

#[test]
fn pytest_benchmarks_json_compares_with_its_csv_and_with_a_plain_table() {
    let host = Host::new();
    let session = std::fs::read_to_string(case_file("results/pytest-benchmark.json")).unwrap();
    let table = std::fs::read_to_string(case_file("results/pytest-benchmark.csv")).unwrap();
    let same = between(&session, &table, "", 0);
    assert_eq!(column(&same["rows"], "name"), json!(["test_sort[100]", "test_sort[1000]"]));
    assert_eq!(column(&same["rows"], "ratio"), json!([1.0, 1.0]));

    let mut changed: Value = serde_json::from_str(&session).unwrap();
    let median = changed["benchmarks"][1]["stats"]["median"].as_f64().unwrap();
    host.write("session", &session);
    host.write("plain", format!("Name,Value (ms)\ntest_sort[1000],{}", 3e3 * median));
    let slower = host.json("compare session plain", 1);
    assert!((slower["rows"][0]["ratio"].as_f64().unwrap() - 3.0).abs() < 1e-9);
    host.json("compare session plain --threshold test_sort=250", 0);

    changed["benchmarks"][1]["stats"]["median"] = "NaN".into();
    assert_mentions(
        between(&session, &changed.to_string().replace("\"NaN\"", "NaN"), "", 3),
        &["no-value"],
    );
}

/// No file in `tests/cases/saved` may ever be changed or removed.
#[test]
fn every_released_format_opens_whole() {
    fn keeps(read: &Value, saved: &Value) -> bool {
        match saved {
            Value::Object(fields) => {
                fields.iter().all(|(name, it)| read.get(name).is_some_and(|own| keeps(own, it)))
            }
            Value::Array(items) => items.iter().enumerate().all(|(at, it)| keeps(&read[at], it)),
            other => read == other,
        }
    }
    let files: Vec<_> =
        case_file("saved").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 2);
    for file in files {
        let (host, text) = (Host::new(), std::fs::read_to_string(&file).unwrap());
        let saved: Value = serde_json::from_str(&text).unwrap();
        if saved["schema"] == "accelkit.profile/1" {
            host.write("profile.json", text);
            host.run("report profile.json -o again.json").expect(0);
            assert!(keeps(&host.read_json("again.json").unwrap(), &saved), "{file:?}");
            continue;
        }
        let run: accelkit_model::Run = serde_json::from_str(&text).unwrap();
        assert!(keeps(&serde_json::to_value(run).unwrap(), &saved), "{file:?}");

        host.write("run.json", text);
        let status = i32::from(saved["verdict"] == "fail");
        let rows = &host.json("compare run.json run.json", status)["rows"];
        assert_eq!(column(rows, "current"), column(&saved["measurements"], "value"), "{file:?}");
        assert_eq!(host.json("fleet run.json", status)["verdict"], saved["verdict"]);
    }
}
