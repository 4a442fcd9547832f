//! The signals that `run` and `monitor --` pass on.

use std::os::unix::process::CommandExt;

use accelkit_test_support::succeed;

use crate::machine::h100s;
use crate::program::{BINARY, Host, Running, assert_mentions, is_gone, status_of, until};
use crate::run::start;

const LAUNCHERS: [&str; 2] = ["run --max-restarts 1", "monitor --"];

/// Notes each signal by its number, and ends at SIGRTMAX. Real-time signals are queued, so a second
/// copy of one cannot merge with the first.
const LISTENER: &str = "
import os, signal
heard = signal.valid_signals() - {signal.SIGCHLD, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
with open('heard', 'w', buffering=1) as log:
    while (number := signal.sigwait(heard)) != signal.SIGRTMAX:
        print(int(number), file=log)
";

fn send(host: &Host, name: &str, pids: impl IntoIterator<Item = impl ToString>) {
    let pids: Vec<_> = pids.into_iter().map(|pid| pid.to_string()).collect();
    succeed(host.command("bash").args(["-c", &format!("kill -s {name} -- {}", pids.join(" "))]));
}

fn heard(host: &Host, count: usize) -> Vec<i32> {
    until("the signals have come", || {
        let text = std::fs::read_to_string(host.path("heard")).ok()?;
        (text.matches('\n').count() >= count)
            .then(|| text.lines().map(|it| it.parse().unwrap()).collect())
    })
}

/// A process's descendants, and then itself.
pub fn tree(root: u32) -> Vec<u32> {
    let pids = std::fs::read_dir("/proc").unwrap().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = pids.filter(|&pid| status_of(pid).is_some_and(|it| it.0 != 'Z' && it.1 == root));
    children.flat_map(tree).chain([root]).collect()
}

fn is_named(pid: u32, name: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim() == name)
}

/// In a process group of its own. Returns once it is listening.
fn listening(host: &Host, launcher: &str) -> Running {
    host.write("listen.py", LISTENER);
    let mut command = host.command(BINARY);
    command.args(launcher.split(' ')).args(["python3", "listen.py"]).process_group(0);
    let running = Running(command.spawn().unwrap());
    heard(host, 0);
    until("it can tell a broadcast", || {
        tree(running.pid()).into_iter().find(|pid| is_named(*pid, "cat"))
    });
    running
}

/// Returns all that it heard.
fn finish(host: &Host, running: Running) -> Vec<i32> {
    send(host, "RTMAX", [running.pid()]);
    running.end().expect(0);
    heard(host, 0)
}

#[test]
fn every_signal_reaches_the_command_once() {
    let sent = [3, 6, 10, 12, 14, 16, 23, 24, 25, 26, 27, 28, 29, 30, 34, 40, 40];
    for launcher in ["run --signals-to-handle TERM", "monitor --"] {
        let host = Host::new();
        let running = listening(&host, launcher);
        sent.iter().for_each(|number| send(&host, &number.to_string(), [running.pid()]));
        heard(&host, sent.len());
        let mut all = finish(&host, running);
        all.sort_unstable();
        assert_eq!(all, sent, "{launcher}");
    }
}

#[test]
fn signal_comes_once_whichever_processes_it_is_sent_to_and_no_probe_dies() {
    type Targets = fn(u32) -> Vec<i64>;
    let every_process: Targets = |root| tree(root).into_iter().map(i64::from).collect();
    let by_name: Targets = |root| {
        tree(root).into_iter().filter(|it| is_named(*it, "accelkit")).map(i64::from).collect()
    };
    let group: Targets = |root| vec![-i64::from(root)];
    for (launcher, targets) in
        LAUNCHERS.into_iter().flat_map(|it| [every_process, by_name, group].map(|to| (it, to)))
    {
        let Some(host) = h100s(1) else { return };
        let running = listening(&host, launcher);
        let mut own = tree(running.pid());
        own.retain(|pid| is_named(*pid, "accelkit"));
        assert!(own.len() > launcher.starts_with("run") as usize + 1, "it has no probe");
        send(&host, "35", targets(running.pid()));
        // Signals are passed on in order, so by then any copy of the first has come.
        send(&host, "36", [running.pid()]);
        heard(&host, 2);
        assert!(!own.into_iter().any(is_gone));
        assert_eq!(finish(&host, running), [35, 36], "{launcher}");
    }
}

#[test]
fn command_that_left_monitors_group_still_gets_what_is_sent_to_that() {
    let host = Host::new();
    let running = listening(&host, "monitor -- setsid");
    send(&host, "35", [-i64::from(running.pid())]);
    heard(&host, 1);
    assert_eq!(finish(&host, running), [35]);
}

fn ready(host: &Host, flags: &str, script: &str) -> Running {
    let wait = "touch ready$RANK; while :; do sleep 0.02; done";
    let running = start(host, &format!("-n 2 {flags}"), &format!("{script}; {wait}"));
    until("both are ready", || {
        (0..2).all(|it| host.path(&format!("ready{it}")).exists()).then_some(())
    });
    running
}

#[test]
fn after_a_warning_a_ranks_exit_neither_stops_anothers_saving_nor_restarts_the_job() {
    let host = Host::new();
    let script = "trap '[[ $RANK == 0 ]] && exit 75; sleep 1; echo saved; exit' USR1";
    let running = ready(&host, "--grace 0 --max-restarts 3", script);
    send(&host, "USR1", [running.pid()]);
    let ended = running.end().expect(75);
    assert_eq!(ended.out, "[1] saved\n");
    assert_mentions(ended.err, &["not restarted, since SIGUSR1"]);
}

#[test]
fn time_to_save_has_an_end() {
    let host = Host::new();
    let script = "trap '[[ $RANK == 0 ]] && exit 75' USR2; trap 'echo asked; exit' TERM";
    let running = ready(&host, "--warning-grace 500ms", script);
    send(&host, "USR2", [running.pid()]);
    assert_eq!(running.end().expect(75).out, "[1] asked\n");
}

#[test]
fn signal_that_is_to_be_handled_ends_the_job() {
    for (flags, name, status) in [("", "QUIT", 131), ("--signals_to_handle SIGUSR1", "USR1", 138)] {
        let host = Host::new();
        let save = format!("signal.signal(signal.SIG{name}, lambda *_: print('saved') or exit())");
        host.write(
            "rank.py",
            format!("import signal, time; {save}; open('ready', 'w'); time.sleep(600)"),
        );
        let running = host.start(&format!("run {flags} --max-restarts 1 rank.py"));
        until("it is ready", || host.path("ready").exists().then_some(()));
        send(&host, name, [running.pid()]);
        assert_eq!(running.end().expect(status).out, "[0] saved\n");
    }
}

#[test]
fn warning_before_the_ranks_start_ends_nothing() {
    let host = Host::new();
    // It is pending as the program starts, as if it had come during discovery.
    let code = "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [10]); \
        os.kill(os.getpid(), 10); os.execv(sys.argv[1], sys.argv[1:])";
    let mut command = host.command("python3");
    command.args(["-c", code, BINARY, "run", "sleep", "0.3"]);
    let ended = Running(command.spawn().unwrap()).end().expect(0);
    assert_mentions(ended.err, &["SIGUSR1 came while no rank was running"]);
}
