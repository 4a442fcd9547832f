//! `run` with torchrun's flags and variables, and its logs.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::machine::{h100s, mixed};
use crate::program::{BINARY, Host, assert_mentions};
use crate::run::{lines, start};

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn script_module_and_path_run_under_python_with_their_own_flags() {
    let host = Host::new();
    host.write("train.py", "import sys; print(__name__, *sys.argv[1:])");
    for entry in ["train.py", "-m train", "--run_path train.py"] {
        let line = format!("run --standalone --nnode=1 --nproc 2 {entry} -n ${{local_rank}} -t");
        let out = host.run(&line).expect(0).out;
        assert_eq!(sorted(&out), ["[0] __main__ -n 0 -t", "[1] __main__ -n 1 -t"]);
    }
    assert_eq!(host.run("run echo ${local_rank}").expect(0).out, "[0] ${local_rank}\n");
    let other = host.clone().with("PYTHON_EXEC", "echo");
    assert_eq!(other.run("run -m train").expect(0).out, "[0] -u -m train\n");
    host.run("run --no-python ./train.py").expect(126);
    host.run("run --no-python -m train").expect(2);

    host.write("own.py", "#!/bin/sh\necho by itself");
    std::fs::set_permissions(host.path("own.py"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(other.run("run ./own.py").expect(0).out, "[0] by itself\n");
    assert_eq!(other.run("run own.py").expect(0).out, "[0] -u own.py\n");
}

#[test]
fn pet_variables_set_flags_that_the_command_line_overrules() {
    let host = (Host::new().with("PET_NPROC_PER_NODE", "2").with("PET_NNODES", "3"))
        .with("PET_NODE_RANK", "1")
        .with("PET_RDZV_ENDPOINT", "[::1]:77")
        .with("PET_RDZV_ID", "job")
        .with("PET_STANDALONE", "0");
    let script = "echo $WORLD_SIZE $MASTER_ADDR $MASTER_PORT $TORCHELASTIC_RUN_ID $ROLE_NAME";
    assert_eq!(lines(&host, "", script), [2, 3].map(|it| format!("[{it}] 6 ::1 77 job default")));
    assert_eq!(lines(&host, "-n 1 --role actor --rdzv_id own", script), ["[1] 3 ::1 77 own actor"]);
    for (name, value) in [("PET_NNODES", "3:2"), ("PET_STANDALONE", "yes")] {
        assert_mentions(host.clone().with(name, value).run("run true").expect(2).err, &[name]);
    }
}

#[test]
fn kinds_of_process_count_follow_the_devices() {
    let cores = std::thread::available_parallelism().unwrap().get();
    for kind in ["auto", "cpu"] {
        assert_eq!(lines(&Host::new(), &format!("--nproc-per-node {kind}"), "echo").len(), cores);
    }
    assert_mentions(Host::new().run("run --nproc-per-node gpu true").expect(3).err, &["each GPU"]);
    let Some(host) = mixed() else { return };
    let script = "echo $ACCELKIT_DEVICE $LOCAL_RANK $ACCELKIT_DEVICE_ORDINAL";
    assert_eq!(lines(&host, "--nproc_per_node=xpu", script), ["[0] intel:0 0 0"]);
    let flags = "-d nvidia,cpu -n gpu --virtual-local-rank";
    let ended = start(&host, flags, script).end().expect(0);
    assert_eq!(sorted(&ended.out), ["[0] nvidia:0 0 0", "[1] nvidia:1 0 0"]);
    assert_eq!(ended.err, "");
}

#[test]
fn socket_binding_reaches_beyond_the_devices_own_node() {
    let Some(host) = h100s(1) else { return };
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let own: Vec<_> = (0..1024).filter(|&it| allowed.is_set(it)).take(2).collect();
    let count = |flags| lines(&host, flags, "OMP_NUM_THREADS= nproc");
    for (processor, node) in own.iter().zip([1, 0]) {
        let system = "root/sys/devices/system";
        host.write(&format!("{system}/node/node{node}/cpulist"), processor.to_string());
        host.write(&format!("{system}/cpu/cpu{processor}/topology/physical_package_id"), "0");
    }
    assert_eq!(count("--numa-binding node"), ["[0] 1"]);
    assert_eq!(count("--numa-binding socket"), [format!("[0] {}", own.len())]);
}

#[test]
fn flag_that_cannot_be_honoured_says_so() {
    let host = Host::new();
    for flags in [
        "--start-method fork",
        "--logs-specs mine",
        "--numa-binding exclusive",
        "--rdzv-conf join_timeout=1",
        "--exit-barrier-timeout 1",
        "--event-log-handler console",
        "--rdzv-endpoint other:1 --standalone",
        "--master-port 5 --rdzv-endpoint localhost:6",
    ] {
        let err = host.run(&format!("run {flags} true")).expect(0).err;
        assert_mentions(err, &[&format!("warning: {} ", flags.split(' ').next().unwrap())]);
    }
    assert_mentions(host.run("run --local-ranks-filter 1 true").expect(0).err, &["local rank 1"]);
    for (flags, remedy) in [
        ("--standalone --nnodes 2", "Leave one"),
        ("--nnodes 1:2 --rdzv-backend static", "c10d"),
        ("--nnodes 1:2", "--rdzv-endpoint"),
        ("--rdzv-endpoint head:port", "HOST:PORT"),
        ("--signals-to-handle SIGKILL", "SIGUSR1"),
        ("-r 4", "3 for both"),
        ("--log-dir /dev/zero", "--log-dir"),
    ] {
        assert_mentions(host.run(&format!("run {flags} touch started")).expect(2).err, &[remedy]);
    }
    assert!(!host.path("started").exists());
    let quiet =
        "run -d cpu --rdzv_backend c10d --rdzv_endpoint localhost:0 --shutdown_timeout 0 true";
    assert_eq!(host.run(quiet).expect(0).err, "");
    assert_mentions(host.run("run --print-completion bash").expect(0).out, &["--max-restarts"]);
}

#[test]
fn rendezvous_without_torch_says_what_to_install() {
    let host = Host::new();
    host.write("hidden/torch.py", "raise ImportError('No module named torch')");
    let hidden = host.clone().with("PYTHONPATH", host.path("hidden"));
    for host in [hidden, host.clone().with("PYTHON_EXEC", "no-such-python")] {
        let line = "run --nnodes 1:2 --rdzv-endpoint localhost:1 touch started";
        assert_mentions(host.run(line).expect(2).err, &["pip install torch"]);
    }
    assert!(!host.path("started").exists());
}

fn run_folder(host: &Host, prefix: &str) -> PathBuf {
    let all = std::fs::read_dir(host.path("logs")).unwrap().flatten();
    let mut own = all.filter(|it| it.file_name().to_string_lossy().starts_with(prefix));
    own.next().unwrap().path()
}

#[test]
fn logs_have_torchruns_layout_and_the_console_only_what_was_asked() {
    let host = Host::new();
    let script = r"printf 'loss,1 %s\nstep\rend' $RANK; echo oops $RANK >&2; echo {} >$TORCHELASTIC_ERROR_FILE";
    let flags = "-d cpu -n 3 --log-dir logs --rdzv-id a/b -r 0:2,2:1 -t 1:3 --duplicate-stdout-filters x,loss,,1";
    let ended = start(&host, flags, script).end().expect(0);
    let read = |name: &str| std::fs::read_to_string(run_folder(&host, "a_b_").join(name)).ok();
    assert_eq!(read("attempt_0/0/stderr.log").unwrap(), "oops 0\n");
    assert_eq!(read("attempt_0/0/stdout.log"), None);
    assert_eq!(read("attempt_0/1/stdout.log").unwrap(), "loss,1 1\nstep\rend");
    assert_eq!(read("attempt_0/2/stdout.log").unwrap(), "loss,1 2\nstep\rend");
    assert_eq!(read("attempt_0/2/error.json").unwrap(), "{}\n");
    let filtered = read("attempt_0/filtered_stdout.log").unwrap();
    assert_eq!(sorted(&filtered), ["[0] loss,1 0", "[default1]:loss,1 1"]);
    assert_mentions(&ended.out, &["[0] loss,1 0\n", "[default1]:loss,1 1\n"]);
    assert_mentions(&ended.err, &["[default1]:oops 1\n", "[2] oops 2\n"]);
    assert!(!ended.out.contains("loss,1 2") && !ended.err.contains("oops 0"), "{ended:?}");

    let flags = "-n 2 --local_ranks_filter 1 --log-line-prefix-template ${role_name}/$rank:";
    assert_eq!(lines(&host, flags, "echo hi"), ["default/1:hi"]);
    assert!(lines(&host, "--log-dir /dev/null -r 3", "echo hi").is_empty());
}

#[test]
fn each_attempt_has_its_own_logs_and_a_failure_names_the_file() {
    let host = Host::new();
    let script = "echo try $TORCHELASTIC_RESTART_COUNT >&2; exit 4";
    let flags = "--log-dir logs --rdzv-id job -r 3 --max-restarts 1";
    let err = start(&host, flags, script).end().expect(4).err;
    for attempt in 0..2 {
        let log = run_folder(&host, "job_").join(format!("attempt_{attempt}/0/stderr.log"));
        assert_eq!(std::fs::read_to_string(&log).unwrap(), format!("try {attempt}\n"));
        assert_mentions(&err, &[log.to_str().unwrap()]);
    }
}

#[test]
fn log_that_cannot_grow_is_reported_and_the_job_goes_on() {
    let host = Host::new();
    let line = format!("ulimit -f 1; exec {BINARY} run --log-dir logs -t 1 seq 2000");
    let running =
        crate::program::Running(host.command("bash").args(["-c", &line]).spawn().unwrap());
    let ended = running.end().expect(0);
    assert_eq!(ended.out.lines().count(), 2000);
    assert_mentions(ended.err, &["warning: logs cannot be written", "stdout.log"]);
}
