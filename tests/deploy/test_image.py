"""What scripts/image builds."""

import json
import shutil

from containers import Image, SimulatedNode
from programs import ROOT, run


def build(image, output, *flags, status=0):
    program = image.archive.with_name("accelkit")
    run(ROOT / "scripts/image", "--program", program, "--output", output, *flags, status=status)
    return output


def test_image_runs_as_nobody_with_no_other_program(image):
    assert [path.name for path in image.root.glob("**/*bin/*")] == ["accelkit"]
    assert json.loads(image.config)["process"]["user"]["uid"] == 65532
    assert "cpu" in run(*image.command())
    burn = ["burn", "--full", "-d", "cpu", "-s", "64", "-i", "2", "--memory", "4M", "--json"]
    assert json.loads(run(*image.command(burn)))["verdict"] == "pass"


def test_image_loads_the_drivers_that_are_mounted_into_it(image, tmp_path):
    node = SimulatedNode(tmp_path)
    burn = ["burn", "-d", "nvidia,amd", "-s", "48", "-i", "2", "--json"]
    results = json.loads(run(*image.command(burn, env=node.env, mounts=node.mounts)))["results"]
    assert [result["verdict"] for result in results] == ["pass"] * 4


def test_same_program_gives_the_same_bytes(image, tmp_path):
    assert build(image, tmp_path / "again.tar").read_bytes() == image.archive.read_bytes()


def test_base_keeps_its_files_and_its_variables(image, tmp_path):
    base = f"{shutil.copytree(image.layout, tmp_path / 'base')}:vendor"
    run("umoci", "config", "--image", f"{tmp_path}/base:{image.tag}", "--tag", "vendor",
        "--config.env", "ROCM_PATH=/opt/rocm", "--config.entrypoint", "/bin/sh")  # fmt: skip
    derived = Image(build(image, tmp_path / "derived.tar", "--base", base))
    assert "ROCM_PATH=/opt/rocm" in derived.config
    assert run(*derived.command(["--version"])) == f"accelkit {image.tag}\n"
    assert not build(image, tmp_path / "none.tar", "--base", tmp_path, status=2).exists()
