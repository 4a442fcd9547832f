//! `run`, with shell commands as the ranks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::machine::{h100s, mixed};
use crate::program::{BINARY, Host, Running, assert_mentions, is_gone, signal, status_of, until};

pub fn start(host: &Host, flags: &str, script: &str) -> Running {
    host.write("rank.sh", script);
    host.start(&format!("run {flags} -- bash rank.sh"))
}

/// Each rank's one line of output.
pub fn lines(host: &Host, flags: &str, script: &str) -> Vec<String> {
    let out = start(host, flags, script).end().expect(0).out;
    let mut lines: Vec<String> = out.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Each rank leaves a child, a grandchild in a session of its own and an orphan, all deaf to signals.
const BROOD: &str = r#"
    note() { echo $1 >>pids; }
    trap '' TERM INT HUP
    sleep 600 & note $!
    setsid bash -c 'sleep 600 & echo $! >>pids; wait' & note $!
    (setsid sleep 600 & note $!)
    trap - TERM INT HUP
    note $$
    until [[ $(wc -l <pids) == 10 ]]; do sleep 0.01; done
"#;

fn brood(host: &Host) -> Vec<u32> {
    until("every process has started", || {
        let pids = std::fs::read_to_string(host.path("pids")).ok()?;
        (pids.matches('\n').count() == 10)
            .then(|| pids.lines().map(|pid| pid.parse().unwrap()).collect())
    })
}

#[test]
fn ranks_get_torchruns_variables_and_one_port() {
    let host =
        Host::new().with("RANK", "9").with("MASTER_ADDR", "outer").with("OMP_NUM_THREADS", "7");
    let script = "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $GROUP_RANK $GROUP_WORLD_SIZE \
        $ROLE_RANK $ACCELKIT_DEVICE $OMP_NUM_THREADS $MASTER_ADDR:$MASTER_PORT";
    let local = lines(&host, "-n 2", script);
    let port: u16 = local[0].rsplit_once(':').unwrap().1.parse().unwrap();
    assert_eq!(
        local,
        [0, 1].map(|it| format!("[{it}] {it} {it} 2 2 0 1 {it} cpu 7 127.0.0.1:{port}"))
    );
    assert_eq!(
        lines(&host, "--nproc_per_node 2 --nnodes 3 --node-rank 2 --master-addr head", script),
        ["[4] 4 0 6 2 2 3 4 cpu 7 head:29500", "[5] 5 1 6 2 2 3 5 cpu 7 head:29500"]
    );
}

#[test]
fn local_rank_is_the_index_of_each_ranks_device_within_the_inherited_mask() {
    let Some(host) = h100s(4) else { return };
    let host = host.with("CUDA_VISIBLE_DEVICES", "3,1");
    let script = format!(
        "echo $ACCELKIT_DEVICE $({BINARY} env cuda:$LOCAL_RANK | grep -o nvidia:.) $ACCELKIT_DEVICE_ORDINAL"
    );
    assert_eq!(lines(&host, "", &script), ["[0] nvidia:1 nvidia:1 0", "[1] nvidia:3 nvidia:3 1"]);
    assert_eq!(
        lines(&host, "-d 0,1", &script),
        ["[0] nvidia:3 nvidia:3 0", "[1] nvidia:1 nvidia:1 1"]
    );
    assert_eq!(host.run("run true").expect(0).err, "");
    for flags in ["-n 3", "--visibility own"] {
        assert_mentions(
            host.run(&format!("run {flags} true")).expect(0).err,
            &["ACCELKIT_DEVICE_ORDINAL"],
        );
    }
}

#[test]
fn rank_sees_its_vendors_chosen_devices_or_only_its_own() {
    let Some(host) = mixed() else { return };
    let script = format!(
        "echo $({BINARY} ls 2>/dev/null | grep -Eo '^[a-z]+:[0-9]') @$ACCELKIT_DEVICE_ORDINAL"
    );
    assert_eq!(
        lines(&host, "-d nvidia:1,amd,intel,cpu", &script),
        ["[0] nvidia:1 @0", "[1] amd:0 amd:1 @0", "[2] amd:0 amd:1 @1", "[3] intel:0 @0", "[4] @0"]
    );
    assert_eq!(lines(&host, "-d amd --visibility OWN", &script), ["[0] amd:0 @0", "[1] amd:1 @0"]);
}

#[test]
fn rank_runs_on_the_processors_next_to_its_device() {
    let Some(host) = h100s(1) else { return };
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let last = (0..1024).rfind(|&it| allowed.is_set(it)).unwrap();
    host.write("root/sys/devices/system/node/node1/cpulist", format!("{last},2000-2003"));
    let script = "echo $(grep Cpus_allowed_list /proc/self/status) $OMP_NUM_THREADS";
    assert_eq!(lines(&host, "", script), [format!("[0] Cpus_allowed_list: {last} 1")]);
}

#[test]
fn broken_or_hidden_gpus_start_nothing() {
    let Some(host) = h100s(2) else { return };
    host.clone().with("CUDA_VISIBLE_DEVICES", "").run("run touch started").expect(3);
    host.set("nvidia/1/every", "!15");
    assert_mentions(host.run("run touch started").expect(3).err, &["nvidia:1"]);
    host.run("run -d nvidia:7 touch started").expect(2);
    assert!(!host.path("started").exists());
    assert_mentions(
        Host::new().run("run train.py --json").expect(127).err,
        &["\"train.py\" cannot be run"],
    );
    Host::new().run("run /dev/null").expect(126);
}

#[test]
fn lines_of_busy_ranks_never_mix_and_only_rank_0_has_the_input() {
    let host = Host::new();
    let script =
        "read -r word; printf \"heard $word\" >&2; yes $(printf \"%05000d\" $RANK) | head -300";
    host.write("rank.sh", script);
    let mut command = host.command(BINARY);
    let mut running = Running(
        command
            .args("run -d cpu -n 3 bash rank.sh".split(' '))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    running.0.stdin.take().unwrap().write_all(b"first\nsecond\n").unwrap();
    let (ended, mut counts) = (running.end().expect(0), BTreeMap::<_, usize>::new());
    ended.out.lines().for_each(|line| *counts.entry(line.to_owned()).or_default() += 1);
    assert_eq!(counts, (0..3).map(|rank| (format!("[{rank}] {rank:05000}"), 300)).collect());
    assert_mentions(ended.err, &["[0] heard first\n", "[1] heard \n", "[2] heard \n"]);
}

#[test]
fn first_failure_stops_the_rest_and_is_the_status() {
    for (ending, status, words) in
        [("exit 7", 7, "exited with status 7"), ("kill -SEGV $$", 139, "was killed by SIGSEGV")]
    {
        let Some(host) = h100s(2) else { return };
        let script = format!(
            "ulimit -c 0; {BROOD} trap 'echo asked; exit 3' TERM; touch ready$RANK; \
            if [[ $RANK == 1 ]]; then until [[ -e ready0 ]]; do sleep 0.01; done; {ending}; fi; wait"
        );
        let ended = start(&host, "", &script).end().expect(status);
        assert_mentions(&ended.err, &[&format!("rank 1 on nvidia:1 {words}")]);
        assert_eq!(ended.out, "[0] asked\n");
        assert!(brood(&host).into_iter().all(is_gone));
    }
}

#[test]
fn nothing_is_left_after_success_or_after_a_rank_that_will_not_end() {
    for (ending, status) in [("", 0), ("trap '' TERM; [[ $RANK == 0 ]] && exit 5; wait", 5)] {
        let host = Host::new();
        start(&host, "-n 2 --grace 100ms", &format!("{BROOD} {ending}")).end().expect(status);
        assert!(brood(&host).into_iter().all(is_gone));
    }
}

#[test]
fn no_descendant_survives_any_end_of_the_launcher() {
    let enders: [(fn(&Running), _); 5] = [
        (|it| signal(it.pid(), Signal::TERM), Some(143)),
        (|it| signal(it.pid(), Signal::INT), Some(130)),
        (|it| signal(it.pid(), Signal::KILL), None),
        (|it| kill_process_group(Pid::from_child(&it.0), Signal::KILL).unwrap(), None),
        (|it| signal(it.children()[0], Signal::KILL), Some(137)),
    ];
    for (end, status) in enders {
        let host = Host::new();
        host.write("rank.sh", format!("{BROOD} wait"));
        let mut command = host.command(BINARY);
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let running = Running(command.args("run -n 2 bash rank.sh".split(' ')).spawn().unwrap());
        let all = [brood(&host), running.children()].concat();
        end(&running);
        assert_eq!(running.end().status, status);
        until("all are gone", || all.iter().copied().all(is_gone).then_some(()));
    }
}

#[test]
fn suspension_reaches_the_ranks_and_a_kill_meanwhile_still_ends_them() {
    let host = Host::new();
    let running = start(&host, "", "echo $$ >pid.new; mv pid.new pid; exec sleep 600");
    let rank =
        until("it starts", || std::fs::read_to_string(host.path("pid")).ok()?.trim().parse().ok());
    for (sent, state) in [(Signal::TSTP, 'T'), (Signal::CONT, 'S'), (Signal::TSTP, 'T')] {
        signal(running.pid(), sent);
        until("both follow", || {
            [rank, running.pid()].iter().all(|it| status_of(*it).unwrap().0 == state).then_some(())
        });
    }
    signal(running.pid(), Signal::KILL);
    until("it is gone", || is_gone(rank).then_some(()));
}

#[test]
fn reader_that_leaves_ends_the_job_quietly() {
    let host = Host::new();
    let mut running = host.start("run -d cpu yes");
    let mut first = String::new();
    BufReader::new(running.0.stdout.take().unwrap()).read_line(&mut first).unwrap();
    assert_eq!((first.as_str(), running.end().expect(141).err.as_str()), ("[0] y\n", ""));
}

#[test]
fn child_that_the_launcher_inherited_from_a_shell_is_left_alone() {
    let host = Host::new();
    let line = format!(
        "exec > >(read -r line; sleep 0.5; echo $line >log); exec {BINARY} run -d cpu echo kept"
    );
    Running(host.command("bash").args(["-c", &line]).spawn().unwrap()).end().expect(0);
    assert_eq!(std::fs::read_to_string(host.path("log")).unwrap(), "[0] kept\n");
}

#[test]
fn too_few_descriptors_are_named_and_not_blamed_on_the_command_or_a_driver() {
    let Some(host) = h100s(1) else { return };
    for (limit, line, status) in
        [(12, "doctor", 2), (12, "run true", 2), (64, "run -n 30 sleep 600", 126)]
    {
        let line = format!("ulimit -n {limit}; exec {BINARY} {line}");
        let ended = Running(host.command("bash").args(["-c", &line]).spawn().unwrap()).end();
        assert_mentions(ended.expect(status).err, &[&format!("`ulimit -n`, which is {limit}")]);
    }
}
