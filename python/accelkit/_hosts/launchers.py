"""The `ssh` or `srun` command that runs a program on each host."""

import math
import os
import re
import shlex
import subprocess
from typing import NamedTuple

from accelkit import _native
from accelkit._errors import UnavailableError
from accelkit._hosts.request import Hosts

# srun reads these as options. They would mark or redirect the channel, or size the step wrongly.
_SRUN_OPTIONS = re.compile(
    r"SLURM_(LABELIO|STD(IN|OUT|ERR)MODE|GPUS|GPUS_PER_SOCKET|DISTRIBUTION|EXCLUSIVE|EXACT|HINT"
    r"|NPROCS|NTASKS.*|(GPUS|CPUS|TRES)_PER_TASK|(CPU|GPU|MEM|TRES)_BIND.*)"
    r"|SRUN_(CPUS_PER_TASK|INPUT|OUTPUT|ERROR)"
)


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]


def commands_for(hosts: Hosts, program: list[str]) -> list[Command]:
    if not hosts._is_allocation:
        return [_ssh(hosts, name, program) for name in hosts.names]
    gpus = gpus_by_node(_job_details(hosts._start_timeout))
    return [_srun(node, gpus.get(node), program) for node in hosts.names]


def _ssh(hosts: Hosts, name: str, program: list[str]) -> Command:
    # ssh keeps the first value of an option, so the user's own come first.
    options = {
        "BatchMode": "yes",
        "ClearAllForwardings": "yes",
        "RemoteCommand": "none",
        # With these two, ssh ends by itself if this process dies while the host is silent.
        "ConnectTimeout": math.ceil(hosts._start_timeout) + 1,
        "ServerAliveInterval": math.ceil(hosts._timeout),
    }
    flags = [f"-o{option}={value}" for option, value in options.items()]
    words = [*hosts._ssh, "-T", *flags, "--", name, f"exec {shlex.join(program)}"]
    return Command(words, dict(os.environ))


def _srun(node: str, gpus: int | None, program: list[str]) -> Command:
    one_task = ["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"--nodelist={node}"]
    # It gets all that the job has on the node, beside any other step.
    resources = ["--overlap", "--whole", "--mpi=none"]
    if gpus is not None:
        resources.append(f"--gpus={gpus}")
    words = ["srun", *one_task, *resources, "--unbuffered", "--job-name=accelkit", *program]
    kept = {name: it for name, it in os.environ.items() if not _SRUN_OPTIONS.fullmatch(name)}
    return Command(words, kept)


def _job_details(seconds: float) -> str:
    words = ["scontrol", "--details", "show", "job", "--", os.environ.get("SLURM_JOB_ID", "")]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=seconds, check=False)
        if done.returncode == 0:
            return done.stdout
        cause = done.stderr.strip()
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    remedy = "Check that Slurm's commands work here, and that the allocation still runs."
    raise UnavailableError("no-allocation", f"scontrol does not show the job: {cause}", remedy)


def gpus_by_node(details: str) -> dict[str, int]:
    """For a job that counts its GPUs otherwise than by node. A step inherits that way of counting,
    by which it would get too few, or ask one node for all."""
    if not re.search(r"TresPer(Job|Task|Socket)=\S*gpu", details):
        return {}
    found = {}
    # An array's first job is shown with its others.
    own = details.split("\n\n")
    own = [it for it in own if it.startswith(f"JobId={os.environ.get('SLURM_JOB_ID')} ")] or own
    for nodes, resources in re.findall(r"^ +Nodes=(\S+) .*GRES=(\S*)", own[0], re.MULTILINE):
        count = 0
        for kind, listed in re.findall(r"(?:^|,)gpu\b[^(,]*\((IDX|CNT):([\d,-]+)\)", resources):
            count += int(listed) if kind == "CNT" else len(_native.expand_hosts(f"gpu[{listed}]"))
        found.update(dict.fromkeys(_native.expand_hosts(nodes), count))
    return found
