"""Kubernetes' real control plane on loopback, with a stand-in for the kubelets."""

import http.client
import http.server
import json
import os
import re
import ssl
import subprocess
import threading
from urllib.parse import parse_qs, urlparse

from containers import SimulatedNode
from programs import ROOT, cached, run, until

CHART = ROOT / "deploy/helm/accelkit"
SERVER = "https://127.0.0.1:6443"


class Cluster:
    def __init__(self, folder, serve, image):
        self.folder, self.image, self.nodes, self.logs = folder, image, {}, {}
        programs = cached("kubernetes/bin")
        key, certificate, config = (folder / name for name in ("key", "certificate", "config"))
        path = f"{os.environ['PATH']}:{programs}"
        self.env = os.environ | {"KUBECONFIG": str(config), "HOME": str(folder), "PATH": path}
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
            "-addext", "subjectAltName=IP:127.0.0.1",
            "-keyout", key, "-out", certificate)  # fmt: skip
        (folder / "tokens").write_text("admin,admin,admin,system:masters\n")
        cluster = {"server": SERVER, "certificate-authority": str(certificate)}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": "admin"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        config.write_text(json.dumps(settings))
        serve(programs / "etcd", f"--data-dir={folder}/etcd")
        serve(
            programs / "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            f"--token-auth-file={folder}/tokens",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={SERVER}",
        )
        until("the API server is ready", lambda: self.kubectl("get", "--raw=/readyz"))
        alone = [f"--kubeconfig={config}", "--leader-elect=false", "--secure-port=0"]
        serve(
            programs / "kube-controller-manager",
            *alone,
            "--controllers=job,daemonset,serviceaccount",
        )
        serve(programs / "kube-scheduler", *alone)
        self.serve_logs(certificate, key)

    def kubectl(self, *args, **options):
        return run("kubectl", *args, env=self.env, **options)

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "-o", "json"))["items"]

    def patch(self, path, change, token):
        """The server's answer, also if it refuses."""
        context = ssl.create_default_context(cafile=self.folder / "certificate")
        connection = http.client.HTTPSConnection(urlparse(SERVER).netloc, context=context)
        kind = "application/strategic-merge-patch+json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        connection.request("PATCH", path, json.dumps(change), headers)
        return connection.getresponse().read().decode()

    def install(self, name, level, values, *flags):
        """Into a new namespace, which admits only the pods of this Pod Security level."""
        label = {"pod-security.kubernetes.io/enforce": level}
        self.create("Namespace", {"name": name, "labels": label})
        values = f"image.repository=registry.example/accelkit,{values}"
        install = ["helm", "install", name, CHART, "-n", name, "--set", values]
        return run(*install, *flags, env=self.env)

    def create(self, kind, metadata, **fields):
        made = {"apiVersion": "v1", "kind": kind, "metadata": metadata} | fields
        self.kubectl("create", "-f", "-", input=json.dumps(made))

    def add_node(self, name, label, resources, **spec):
        room = {"cpu": 8, "memory": "64Gi", "pods": 20} | resources
        status = {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        }
        self.create("Node", {"name": name, "labels": {label: "true"}}, status=status)
        # The API server taints a new node until its kubelet is ready.
        self.kubectl("patch", "node", name, "-p", json.dumps({"spec": {"taints": []} | spec}))
        self.nodes[name] = SimulatedNode(self.folder / name)
        return self.nodes[name]

    def scheduled(self, namespace, component, count):
        """A component's pods by their nodes, once so many have one."""

        def look():
            pods = self.get(
                "pods", "-n", namespace, "-l", f"app.kubernetes.io/component={component}"
            )
            placed = {pod["spec"]["nodeName"]: pod for pod in pods if "nodeName" in pod["spec"]}
            return len(placed) >= count and placed

        return until(f"{count} pods of {component} have a node", look)

    def command(self, pod, args=None, mounts=()):
        """What runs a pod's container, with its own arguments, variables and user."""
        [container], name = pod["spec"]["containers"], pod["spec"]["nodeName"]
        assert container["image"].endswith(f":{self.image.tag}")
        fields = {"spec.nodeName": name, "status.podIP": "127.0.0.1"}
        env = {
            it["name"]: it.get("value") or fields[it["valueFrom"]["fieldRef"]["fieldPath"]]
            for it in container["env"]
        }
        args = args or [
            re.sub(r"\$\((\w+)\)", lambda it: env[it[1]], arg) for arg in container["args"]
        ]
        volumes = {}
        for mount in container["volumeMounts"]:
            volume = volumes[mount["mountPath"]] = (
                self.folder / pod["metadata"]["name"] / mount["name"]
            )
            volume.mkdir(parents=True, exist_ok=True)
            volume.chmod(0o777)
        node, user = self.nodes[name], container["securityContext"]["runAsUser"]
        mounts = volumes | node.mounts | dict(mounts)
        return self.image.command(args, env=node.env | env, mounts=mounts, user=user)

    def run_pod(self, pod):
        """Keeps its log, and returns its exit status."""
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(self.command(pod), text=True, timeout=120, **merged)
        self.logs[pod["metadata"]["name"]] = done.stdout
        return done.returncode

    def serve_logs(self, certificate, key):
        logs = self.logs

        class Kubelet(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlparse(self.path)
                query, pod = parse_qs(address.query), address.path.split("/")[3]
                time = "2027-01-04T09:30:00.123456789Z " if "timestamps" in query else ""
                lines = logs[pod].splitlines(keepends=True)[-int(query.get("tailLines", [0])[0]) :]
                self.send_response(200)
                self.end_headers()
                self.wfile.write("".join(time + line for line in lines).encode())

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 10250), Kubelet)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
