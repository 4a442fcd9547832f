"""The hosts of tests/ssh-hosts, kept running beside the tests."""

import json
import shlex
import subprocess
from pathlib import Path

from conftest import CACHE, ROOT, need


class SshHosts:
    """`folder` gets an `ssh` that runs the real one in their network."""

    def __init__(self, folder):
        need(CACHE / "sshd/usr/sbin/sshd"), need("/usr/bin/ssh"), need("/root/.")
        command = [ROOT / "tests/ssh-hosts", "sh", "-c", "echo ready; cat"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == b"ready\n"
        pid = self.process.pid
        self.init = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        self.root, self.folder = Path(f"/proc/{self.init}/root"), folder
        ssh = ["nsenter", "--target", self.init, "--net", "--mount", "/usr/bin/ssh"]
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {shlex.join(ssh)} "$@"\n')
        (folder / "ssh").chmod(0o755)

    def close(self):
        self.process.communicate(timeout=60)

    def run(self, line):
        """A shell line, on the parent's side of their network, and among their processes."""
        assert self.process.poll() is None, "the hosts have ended"
        enter = ["nsenter", "--target", self.init, "--net", "--mount", "--pid"]
        line = f"PATH=$PATH:/usr/sbin:/sbin; {line}"
        return subprocess.check_output([*enter, "sh", "-ec", line], text=True, timeout=60)

    def processes(self):
        """The command lines of all but what the hosts themselves consist of."""
        listed = [it.split(None, 2) for it in self.run("ps -eo stat=,ppid=,args=").splitlines()]
        own = ("sshd", "sh -c echo ready", "cat", "ps -eo")
        return [
            line
            for state, parent, line in listed
            if state[0] != "Z" and parent != "0" and not line.startswith(own)
        ]

    def logins(self, host):
        return (self.root / f"run/ssh-hosts/{host}.log").read_text().count("Accepted publickey")

    def bytes_to(self, host):
        return json.loads(self.run(f"ip -s -j link show {host}"))[0]["stats64"]["tx"]["bytes"]
