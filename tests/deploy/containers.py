"""Runs an image in a root that holds only the image and what is mounted on it."""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from programs import run


class Image:
    def __init__(self, archive):
        self.archive, self.folder = archive, Path(tempfile.mkdtemp(dir=archive.parent))
        self.layout, bundle = self.folder / "layout", self.folder / "bundle"
        self.layout.mkdir()
        run("tar", "-xf", archive, "-C", self.layout)
        [self.tag] = run("umoci", "list", "--layout", self.layout).split()
        run("umoci", "unpack", "--image", f"{self.layout}:{self.tag}", bundle)
        self.root, self.config = bundle / "rootfs", (bundle / "config.json").read_text()

    def command(self, args=None, *, env=(), mounts=(), user=None):
        """It is process 1, with no capability, a read-only root, and the tests' network."""
        process = json.loads(self.config)["process"]
        user = process["user"]["uid"] if user is None else user
        variables = dict(entry.split("=", 1) for entry in process["env"]) | dict(env)
        steps = [["mount", "--bind", "-o", "ro", self.root, self.root]]
        steps.append(["mount", "-t", "proc", "proc", self.root / "proc"])
        for inside, outside in ({"/dev": "/dev", "/sys": "/sys"} | dict(mounts)).items():
            Path(f"{self.root}{inside}").mkdir(parents=True, exist_ok=True)
            steps.append(["mount", "--rbind", outside, f"{self.root}{inside}"])
        steps.append([
            "exec", "setpriv", "--no-new-privs",
            "env", "-i", *(f"{name}={value}" for name, value in variables.items()),
            "/usr/sbin/chroot", f"--userspec={user}:{user}", "--groups=", self.root,
            process["args"][0], *(process["args"][1:] if args is None else args),
        ])  # fmt: skip
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script]


class SimulatedNode:
    """A copy of the simulated node, as a container is given it."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(os.environ["SIM_MACHINE"], folder / "machine")
        shutil.copytree(os.environ["ACCELKIT_SYSROOT"], folder / "root", symlinks=True)
        for libraries in os.environ["LD_LIBRARY_PATH"].split(":"):
            if "simulators" in libraries:
                shutil.copytree(libraries, folder / "lib", dirs_exist_ok=True)
        run("chmod", "-R", "a+rwX", folder)
        self.mounts = {"/node": folder, "/usr/local/nvidia/lib64": folder / "lib"}
        self.env = {"SIM_MACHINE": "/node/machine", "ACCELKIT_SYSROOT": "/node/root"}

    def set(self, key, value):
        (self.folder / "machine" / key).write_text(str(value))
