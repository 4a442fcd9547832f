"""The Helm chart, on a real API server with its scheduler and controllers."""

import json
import subprocess
from urllib.request import urlopen

import pytest
from cluster import CHART, Cluster
from programs import ROOT, cached, run, until

LONG_NAME = "gke-a-cluster-with-a-long-name-gpu-pool-0123abcd-wxyz.c.example.internal"
SHORT_BURN = "acceptance.args={-s,48,-i,20,-p,fp32,--tests,gemm,--memory,1M,--tolerance,99}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, serve, image):
    return Cluster(tmp_path_factory.mktemp("cluster"), serve, image)


@pytest.fixture(scope="module")
def notes(cluster):
    """Five nodes of two NVIDIA cards: n2 miscomputes, n3 is cordoned and n4 offers only one."""
    label, two = "nvidia.com/gpu.present", {"nvidia.com/gpu": 2}
    cluster.add_node(
        "n1.example", label, two, taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]
    )
    cluster.add_node("n2", label, two).set("nvidia/1/flip_from", 1)
    cluster.add_node("n3", label, two, unschedulable=True)
    cluster.add_node("n4", label, {"nvidia.com/gpu": 1})
    cluster.add_node(LONG_NAME, label, two)
    cluster.add_node("no-gpu", "other", {})
    return cluster.install(
        "accelkit", "restricted", f"acceptance.round=1,acceptance.gpus=2,{SHORT_BURN}"
    )


@pytest.fixture(scope="module")
def statuses(cluster, notes):
    """Each Job has all of its node's GPUs, although the monitor is there."""
    assert len(cluster.scheduled("accelkit", "monitor", 5)) == 5
    return {
        node: cluster.run_pod(pod)
        for node, pod in cluster.scheduled("accelkit", "acceptance", 4).items()
    }


def suspects(cluster, script):
    """The suspects of a script that ends in `fleet`, and whether it passed."""
    command = ["bash", "-c", script.strip() + " --tolerance 99 --json"]
    done = subprocess.run(command, env=cluster.env, capture_output=True, text=True, timeout=120)
    found = json.loads(done.stdout)["suspects"]
    return [(it["host"], it["device"], it["code"]) for it in found], done.returncode


def test_guides_commands_name_the_faulty_card_and_the_node_that_lacks_one(cluster, notes, statuses):
    assert statuses == {"n1.example": 0, "n2": 1, "n3": 0, LONG_NAME: 0}
    script = notes[notes.index("round=") :].strip()
    assert script in (ROOT / "docs/kubernetes.md").read_text()
    expected = ([("n2", "nvidia:1", "failed"), ("n4", None, "missing")], 1)
    for flags in ["--prefix", "--prefix --timestamps", "--prefix --follow", "--timestamps", ""]:
        assert suspects(cluster, script.replace("--prefix", flags)) == expected, flags


def test_logs_that_kubectl_cuts_by_default_are_no_pass(cluster, statuses):
    logs = "kubectl logs -n accelkit -l batch.kubernetes.io/job-name=accelkit-1-n3"
    assert suspects(cluster, f"{logs} --tail=-1 | accelkit fleet -") == ([], 0)
    assert suspects(cluster, f"{logs} | accelkit fleet -") == ([], 3)
    cut = suspects(cluster, f"{logs} --prefix | accelkit fleet - --expect-hosts n3")
    assert cut == ([("n3", None, "unreadable")], 1)


def test_monitor_serves_its_readiness_probe_with_no_gpu_and_no_token(cluster, notes, serve):
    pod = cluster.scheduled("accelkit", "monitor", 5)["n4"]
    [container] = pod["spec"]["containers"]
    assert "limits" not in container["resources"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in container["env"]
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["tmp"]
    serve(*cluster.command(pod))
    port, path = (
        container["ports"][0]["containerPort"],
        container["readinessProbe"]["httpGet"]["path"],
    )
    page = until("it serves", lambda: urlopen(f"http://127.0.0.1:{port}{path}").read().decode())
    assert 'accelkit_gpus_answering{vendor="nvidia"} 2\n' in page


@pytest.mark.parametrize(
    ("vendor", "level", "label", "resources"),
    [
        ("amd", "privileged", "feature.node.kubernetes.io/amd-gpu", {"amd.com/gpu": 2}),
        (
            "intel",
            "restricted",
            "intel.feature.node.kubernetes.io/gpu",
            {"gpu.intel.com/xe": 2, "gpu.intel.com/monitoring": 1},
        ),
    ],
)
def test_other_vendors_get_their_resources_with_the_least_privilege(
    cluster, vendor, level, label, resources
):
    cluster.add_node(vendor, label, resources)
    values = (
        f"vendor={vendor},deviceGroups={{44,109}},acceptance.round=1,acceptance.gpus=2,{SHORT_BURN}"
    )
    cluster.install(vendor, level, values)
    pods = [cluster.scheduled(vendor, part, 1)[vendor] for part in ("acceptance", "monitor")]
    burn, monitor = (pod["spec"]["containers"][0] for pod in pods)
    limits = burn["resources"]["limits"] | monitor["resources"].get("limits", {})
    assert limits == {name: str(count) for name, count in resources.items()}
    assert [it["securityContext"]["runAsUser"] for it in (burn, monitor)] == [65532, 65532]
    assert burn["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert pods[0]["spec"]["securityContext"]["supplementalGroups"] == [44, 109]
    # No simulator computes for Intel's cards.
    assert vendor == "intel" or cluster.run_pod(pods[0]) == 0


@pytest.fixture(scope="module")
def detector(cluster):
    """Its pod on the node d1, whose specification was learnt from the same node."""
    for node in ("d1", "d2"):
        cluster.add_node(node, "detected", {})
    spec = cluster.folder / "spec.toml"
    node = cluster.nodes["d1"]
    spec.write_text(
        run(*cluster.image.command(["check", "--learn"], env=node.env, mounts=node.mounts))
    )
    values = "nodeSelector.detected=true,monitor.enabled=false,detector.enabled=true"
    cluster.install("detect", "restricted", values, f"--set-file=detector.spec={spec}")
    return cluster.scheduled("detect", "detector", 2)["d1"]


def test_plugin_exits_as_the_detector_expects_of_each_condition(cluster, detector, tmp_path):
    [config] = cluster.get("configmaps", "-n", "detect", "-l", "app.kubernetes.io/name=accelkit")
    for name, text in config["data"].items():
        (tmp_path / name).write_text(text)
    tmp_path.chmod(0o755)
    plugin = json.loads(config["data"]["plugin.json"])
    [rule], [condition] = plugin["rules"], plugin["conditions"]
    assert rule["condition"] == condition["type"]
    assert rule["path"] == json.loads(cluster.image.config)["process"]["args"][0]
    command = cluster.command(detector, rule["args"], {"/etc/accelkit": tmp_path})
    # The detector takes 0 as False, 1 as True, and all else as Unknown.
    assert len(run(*command).splitlines()) == 1
    cluster.nodes["d1"].set("nvidia/1/power_limit", 500_000)
    assert "nvidia:1" in run(*command, status=1).splitlines()[0]
    (tmp_path / "spec.toml").write_text("misspelt = 1")
    assert "misspelt" in run(*command, status=2)


def test_detector_may_set_its_own_nodes_condition_and_little_else(cluster, detector):
    account, pod = detector["spec"]["serviceAccountName"], detector["metadata"]["name"]
    bound = ["--bound-object-kind=Pod", f"--bound-object-name={pod}"]
    token = cluster.kubectl("create", "token", account, "-n", "detect", *bound).strip()

    def set_condition(node):
        """As the detector does. kubectl would ask to read the status first."""
        status = {"status": {"conditions": [{"type": "GPUProblem", "status": "True"}]}}
        return cluster.patch(f"/api/v1/nodes/{node}/status", status, token)

    until("the policy holds", lambda: "only its own node" in set_condition("d2"))
    set_condition("d1")
    user = f"--token={token}"
    assert "GPUProblem" in cluster.kubectl(user, "get", "node", "d1", "-o", "json")
    for request in ["create events -n default", "patch nodes", "get secrets -n detect"]:
        cluster.kubectl(user, "auth", "can-i", *request.split(), status=1)
    cluster.kubectl(user, "auth", "can-i", "create", "events", "-n", "detect")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("image.repository=", "Set image.repository"),
        ("acceptance.round=1", "Set acceptance.gpus"),
        ("acceptance.round=1,acceptance.gpus=8", "No node matches"),
        ("acceptance.round=A_B", "does not match pattern"),
        ("acceptance.gpu=8", "'gpu' not allowed"),
        ("vendor=nvidai", "must be one of"),
    ],
)
def test_bad_values_are_refused(values, message):
    helm = [cached("kubernetes/bin/helm"), "template", CHART, "--set", "image.repository=x"]
    assert message in run(*helm, "--set", values, status=1)
