"""What `hosts` refuses before anything starts, and the command that it runs otherwise."""

import json
import shlex
import sys

import accelkit as ak
import pytest
from accelkit._hosts.launchers import gpus_by_node


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """The arguments of an `ssh` that only notes them."""
    note = f"import json, sys; json.dump(sys.argv[1:], open({str(tmp_path / 'words')!r}, 'w'))"
    (tmp_path / "ssh").write_text(f"#!{sys.executable}\n{note}\n")
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path / "words"


@pytest.mark.parametrize(
    "hosts",
    [
        *(["-oProxyCommand=x"], "-oProxyCommand=x", ["me@-v"], ["-me@a"], ["a b"], ["a;b"], "a;b"),
        *(["$(id)"], ["a\n"], ["%h"], [""], "", [], [3], 3, b"a", ["a", "a"], "a[1-", "a[1-2000]"),
    ],
    ids=repr,
)
def test_bad_names_never_reach_ssh(recorded, hosts):
    with pytest.raises(ak.RequestError):
        ak.spawn("cpu", hosts=hosts)
    assert not recorded.exists()


@pytest.mark.parametrize(
    "option",
    [
        *({"python": it} for it in ("", "-c", "a\nb", 3)),
        *({"ssh": it} for it in ("ssh -p 22", [], [22])),
        *({"timeout": it} for it in (0, None, float("nan"))),
        {"start_timeout": "5"},
    ],
    ids=repr,
)
def test_bad_options_are_named(option):
    with pytest.raises(ak.RequestError, match=f"{next(iter(option))} cannot be"):
        ak.Hosts("a", **option)


def test_sandbox_is_refused_and_not_dropped(recorded):
    with pytest.raises(ak.RequestError, match="sandbox cannot be combined with hosts"):
        ak.spawn("cpu", hosts="a", sandbox=True)
    assert not recorded.exists()


def test_names_come_from_lists_ranges_or_the_allocation(monkeypatch):
    assert ak.Hosts("a[08-10],b").names == ["a08", "a09", "a10", "b"]
    assert ak.Hosts(iter(["me@a.test", "fd00::1", "slurm"])).names[::2] == ["me@a.test", "slurm"]
    with pytest.raises(ak.RequestError, match="in no Slurm allocation"):
        ak.Hosts("slurm")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")
    assert ak.Hosts("slurm").names == ["n1", "n2"]


def test_name_is_one_argument_and_the_interpreter_stays_text(recorded):
    hosts = ak.Hosts(["me@a"], python="/my $HOME/it's python", ssh=["ssh", "-p", "2222"])
    with pytest.raises(ak.UnavailableError, match="no agent started on me@a: ssh exited"):
        ak.spawn("cpu", hosts=hosts)
    *options, end, name, line = json.loads(recorded.read_text())
    assert (options[:2], end, name) == (["-p", "2222"], "--", "me@a")
    assert shlex.split(line)[:3] == ["exec", "/my $HOME/it's python", "-c"]


def test_missing_launcher_is_a_clear_error(recorded):
    with pytest.raises(ak.UnavailableError, match="absent-ssh could not be started for a"):
        ak.spawn("cpu", hosts=ak.Hosts("a", ssh=["absent-ssh"]))


def test_each_nodes_gpus_are_read_from_a_job_that_counts_them_in_all():
    details = """JobId=7 JobName=a
     Nodes=n[1-2] CPU_IDs=0-1 Mem=1 GRES=gpu:a100:3(IDX:0-1,5),mps:50(IDX:2),gpu:h100:1(IDX:7)
     Nodes=n3 CPU_IDs=0 Mem=1 GRES=gpu(CNT:2)
     Nodes=n4 CPU_IDs=0 Mem=1 GRES=
   TresPerJob=gres/gpu:10
    """
    assert gpus_by_node(details) == {"n1": 4, "n2": 4, "n3": 2, "n4": 0}
    assert gpus_by_node(details.replace("PerJob", "PerNode")) == {}
