//! `run --max-restarts`, and whom it blames.

use rustix::process::Signal;

use crate::burn_gpus::amd;
use crate::check::idle;
use crate::program::{Ended, Host, assert_mentions, is_gone, signal, until};
use crate::run::start;
use crate::run_signals::tree;

const PROGRAM: &str = "the likely cause is the program.";
const HARDWARE: &str = "the hardware failed, and the ranks are not restarted";
const UNKNOWN: &str = "it is unknown whether the program or the hardware failed";

/// In the first attempt, rank 0 does something to the simulated machine, and fails.
fn after(host: &Host, damage: &str) -> Ended {
    let script = format!(
        "set() {{ echo -n \"$2\" >new; mv new machine/$1; }}
        [[ $TORCHELASTIC_RESTART_COUNT == 0 ]] || {{ echo again; exit; }}
        [[ $RANK == 0 ]] || exec sleep 600
        {damage}; exit 7"
    );
    start(host, "--max-restarts 2", &script).end()
}

#[track_caller]
fn assert_refused(ended: Ended, words: &[&str]) {
    let ended = ended.expect(7);
    assert_mentions(&ended.err, words);
    assert!(ended.out.is_empty() && !ended.err.contains("likely cause"), "{ended:?}");
}

#[test]
fn ranks_restart_together_until_they_succeed_and_leave_nothing_to_the_next_attempt() {
    let host = Host::new();
    let script = r#"
        count=$TORCHELASTIC_RESTART_COUNT
        [[ $count == 0 ]] || ! kill -0 $(<daemon$RANK) 2>/dev/null || echo survived
        setsid sleep 600 & echo $! >daemon$RANK
        echo $count of $TORCHELASTIC_MAX_RESTARTS; touch ready$RANK$count
        [[ $count == 2 ]] && exit
        [[ $RANK == 0 ]] && exec sleep 600
        until [[ -e ready0$count ]]; do sleep 0.01; done
        [[ $count == 0 ]] && exit 3 || kill -KILL $$"#;
    let ended = start(&host, "-n 2 --max_restarts 5", script).end().expect(0);
    let mut lines: Vec<_> = ended.out.lines().collect();
    lines.sort_unstable();
    let expected = [0, 1].map(|rank| [0, 1, 2].map(|count| format!("[{rank}] {count} of 5")));
    assert_eq!(lines, expected.concat());
    assert_mentions(ended.err, &[PROGRAM, "whatever sent that signal", "Restart 2 of 5"]);
}

#[test]
fn last_failure_is_the_status_and_a_command_that_cannot_run_is_not_tried_again() {
    let host = Host::new();
    let script = "echo; exit $((5 + TORCHELASTIC_RESTART_COUNT))";
    let ended = start(&host, "--max-restarts 1", script).end().expect(6);
    assert_eq!(ended.out.lines().count(), 2);
    assert_mentions(ended.err, &["No restart is left"]);
    assert!(!host.run("run --max-restarts 1 absent").expect(127).err.contains("Restart"));
}

#[test]
fn programs_own_xid_and_anothers_broken_card_do_not_blame_the_hardware() {
    let Some(host) = idle(3) else { return };
    let host = host.with("CUDA_VISIBLE_DEVICES", "0,1");
    let ended = after(
        &host,
        "set nvidia/0/xids $'31\\n'; set nvidia/2/xids $'79\\n'; set nvidia/2/flip_from 1",
    )
    .expect(0);
    assert_eq!(ended.out.matches("again").count(), 2);
    assert_mentions(ended.err, &[PROGRAM]);
}

#[test]
fn fault_of_any_of_the_jobs_devices_blames_the_hardware_and_ends_the_job() {
    for (damage, evidence) in [
        ("set nvidia/0/xids $'48\\n'", "nvidia:0: the driver reported Xid 48"),
        ("set nvidia/1/ecc1 3", "nvidia:1"),
        ("set nvidia/1/every '!15'", "nvidia:1"),
        ("set nvidia/1/flip_from 1", "nvidia:1"),
        ("rm -r root/sys/bus/pci/devices/0000:11:00.0", "nvidia:0 has left the PCI bus"),
    ] {
        let Some(host) = idle(2) else { return };
        assert_refused(after(&host, damage), &[&format!("{HARDWARE}: {evidence}")]);
    }
}

#[test]
fn device_that_was_replaced_or_was_faulty_before_or_has_no_driver_is_refused_without_blame() {
    for (before, damage, evidence) in [
        (
            "",
            "set nvidia/0/uuid GPU-99999999-0000-0000-0000-000000000000",
            "no longer lists nvidia:0",
        ),
        ("", "set nvidia/init '!18'", "no longer lists nvidia:0"),
        ("0 1 0 1", ":", "before the ranks started"),
    ] {
        let Some(host) = idle(1) else { return };
        if !before.is_empty() {
            host.set("nvidia/0/rows", before);
        }
        assert_refused(after(&host, damage), &[UNKNOWN, "not restarted", evidence]);
    }
}

#[test]
fn device_that_cannot_be_tested_or_has_old_errors_is_restarted_on_without_a_verdict() {
    for (key, value, evidence) in
        [("processes", "4242 536870912", "process 4242"), ("ecc1", "2", "before the ranks started")]
    {
        let Some(host) = idle(1) else { return };
        host.set(&format!("nvidia/0/{key}"), value);
        let ended = after(&host, ":").expect(0);
        assert_eq!(ended.out, "[0] again\n");
        assert_mentions(&ended.err, &[UNKNOWN, evidence]);
        assert!(!ended.err.contains("likely cause"), "{ended:?}");
    }
}

#[test]
fn timeout_that_a_runaway_kernel_can_cause_blames_neither() {
    let Some(host) = idle(1) else { return };
    let ended = after(&host, "set nvidia/0/xids $'109\\n'").expect(0);
    assert_eq!(ended.out, "[0] again\n");
    assert_mentions(ended.err, &[UNKNOWN, "Xid 109"]);
}

#[test]
fn amds_devices_are_checked_too() {
    let Some(host) = amd(90402) else { return };
    assert_mentions(after(&host, ":").expect(0).err, &[PROGRAM]);
    assert_refused(after(&host, "set amd/1/flip_from 0"), &[HARDWARE, "amd:1"]);
}

#[test]
fn signal_during_the_check_ends_the_job_without_a_verdict() {
    for (sent, status) in [(Signal::TERM, Some(143)), (Signal::KILL, None)] {
        let Some(host) = idle(1) else { return };
        let script = "echo $$ >>pids; echo -n '!hang' >machine/nvidia/0/context; exit 7";
        let running = start(&host, "--max-restarts 1", script);
        until("the rank has ended", || {
            let pid = std::fs::read_to_string(host.path("pids")).ok()?.trim().parse().ok()?;
            is_gone(pid).then_some(())
        });
        let supervisor = running.children()[0];
        let is_worker = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|it| it.ends_with("burn\0"))
        };
        let worker =
            until("the check is under way", || tree(supervisor).into_iter().find(is_worker));
        signal(running.pid(), sent);
        let ended = running.end();
        assert_eq!(ended.status, status);
        assert!(!ended.err.contains("hardware") && !ended.err.contains("Restart"), "{ended:?}");
        until("all have ended", || (is_gone(supervisor) && is_gone(worker)).then_some(()));
    }
}
