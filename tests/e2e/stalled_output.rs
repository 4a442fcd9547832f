//! Output that nobody reads must not keep a signal from ending the program.

use std::io::{PipeReader, PipeWriter, Write};

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;

use crate::program::{BINARY, Host, Running, assert_mentions, is_gone, signal, status_of, until};

const SIGNALS: [(Signal, i32); 2] = [(Signal::TERM, 143), (Signal::INT, 130)];

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&vec![b'\n'; rustix::pipe::fcntl_getpipe_size(&reader).unwrap()]).unwrap();
    (reader, writer)
}

/// Starts it, and waits until it has its own handlers.
fn start(host: &Host, line: &str, out: Option<&PipeWriter>, err: Option<&PipeWriter>) -> Running {
    let mut command = host.command(BINARY);
    out.map(|it| command.stdout(it.try_clone().unwrap()));
    err.map(|it| command.stderr(it.try_clone().unwrap()));
    let running = Running(command.args(line.split(' ')).spawn().unwrap());
    until("it handles SIGTERM", || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t"))?;
        (u64::from_str_radix(caught, 16).unwrap() >> (Signal::TERM.as_raw() - 1) & 1 == 1)
            .then_some(())
    });
    running
}

fn is_finished(host: &Host, name: &str) -> Option<()> {
    host.read_json(name)?["finished"].is_string().then_some(())
}

#[test]
fn burn_waits_for_a_fifos_reader_until_a_signal() {
    let host = Host::new();
    mkfifoat(CWD, host.path("fifo"), Mode::RWXU).unwrap();
    let line = "burn -d cpu -s 16 -i 2 -o run.json --junit fifo";
    for (sent, status) in SIGNALS {
        let running = start(&host, line, None, None);
        until("the run has finished", || is_finished(&host, "run.json"));
        signal(running.pid(), sent);
        assert_mentions(running.end().expect(status).err, &["fifo", "cannot be written"]);
        host.remove("run.json");
    }
    let running = start(&host, line, None, None);
    until("the run has finished", || is_finished(&host, "run.json"));
    assert_mentions(std::fs::read_to_string(host.path("fifo")).unwrap(), &["</testsuites>"]);
    running.end().expect(0);
}

#[test]
fn burn_with_a_stalled_reader_is_ended_and_still_saves_its_result() {
    for (sent, status) in SIGNALS {
        let (host, (_reader, full)) = (Host::new(), full_pipe());
        let running = start(&host, "burn 1h -d cpu -s 16 -o run.json", Some(&full), None);
        until("it is under way", || host.read_json("run.json"));
        signal(running.pid(), sent);
        running.end().expect(status);
        assert_eq!(host.read_json("run.json").unwrap()["verdict"], "inconclusive");

        let running = start(&host, "burn 1h -d cpu -s 16", Some(&full), Some(&full));
        signal(running.pid(), sent);
        running.end().expect(status);
    }
}

#[test]
fn monitor_and_top_with_a_stalled_reader_are_ended() {
    for (line, (sent, status)) in ["monitor", "top"].into_iter().zip(SIGNALS) {
        let (_reader, full) = full_pipe();
        let running = start(&Host::new(), &format!("{line} -d cpu"), Some(&full), None);
        // Its first sample is then waiting to be written. If not, the status is the same.
        std::thread::sleep(std::time::Duration::from_millis(500));
        signal(running.pid(), sent);
        running.end().expect(status);
    }
}

#[test]
fn message_that_run_cannot_print_does_not_keep_it_from_a_signal() {
    let (host, (_reader, full)) = (Host::new(), full_pipe());
    let script = "trap '[[ $RANK == 0 ]] && exit 75' USR1; echo line >&2; echo $$ >new$RANK; \
        mv new$RANK pid$RANK; while :; do sleep 0.02; done";
    host.write("rank.sh", script);
    let running = start(&host, "run -d cpu -n 2 bash rank.sh", Some(&full), Some(&full));
    let pid = |name| std::fs::read_to_string(host.path(name)).ok()?.trim().parse().ok();
    let ranks: [u32; 2] = ["pid0", "pid1"].map(|name| until("it has printed", || pid(name)));
    signal(running.pid(), Signal::USR1);
    until("rank 0 has been collected", || status_of(ranks[0]).is_none().then_some(()));
    signal(running.pid(), Signal::TERM);
    running.end().expect(143);
}

#[test]
fn run_with_a_stalled_reader_is_ended_by_one_signal() {
    for (sent, status) in SIGNALS {
        let (host, (_reader, full)) = (Host::new(), full_pipe());
        host.write("rank.sh", "echo line; echo $$ >new; mv new pid; exec sleep 600");
        let running = start(&host, "run -d cpu bash rank.sh", Some(&full), Some(&full));
        let pid = || std::fs::read_to_string(host.path("pid")).ok()?.trim().parse().ok();
        let rank = until("the rank has printed", pid);
        signal(running.pid(), sent);
        running.end().expect(status);
        assert!(is_gone(rank));
    }
}
