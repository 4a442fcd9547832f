"""The alert rules, the dashboard and the systemd unit."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from programs import ROOT, cached, run, until

RULES = ROOT / "deploy/prometheus/alerts.yml"
CASES = Path(__file__).with_name("alerts.test.yml")
PANELS = json.loads((ROOT / "deploy/prometheus/dashboard.json").read_text())["panels"]
UNITS = ROOT / "deploy/systemd"


def command_of(service, state):
    unit = (UNITS / f"accelkit-{service}.service").read_text()
    variables = dict(re.findall(r'Environment="(\w+)=(.*)"', unit))
    line = re.search(r"ExecStart=/usr/local/bin/(.*)", unit)[1]
    line = re.sub(r"\$(\w+)", lambda name: variables.get(name[1], ""), line)
    return shlex.split(line.replace("/var/lib/accelkit", str(state)))


def ask(path, **parameters):
    return json.load(urlopen(f"http://127.0.0.1:9090/api/v1/{path}?{urlencode(parameters)}"))[
        "data"
    ]


def query(expression):
    return ask("query", query=expression)["result"]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, serve):
    """It scrapes the units' own commands, on a node with a narrow link and a bad row."""
    folder = tmp_path_factory.mktemp("prometheus")
    machine = shutil.copytree(os.environ["SIM_MACHINE"], folder / "machine")
    for name, value in {"0/width": "4", "1/rows": "0 1 1 0"}.items():
        (machine / "nvidia" / name).write_text(value)
    env = os.environ | {"SIM_MACHINE": str(machine)}
    serve(*command_of("monitor", folder), env=env)
    run(*command_of("check", folder), env=env, status=1)
    # This stands in for node_exporter, which passes a text file on as it is.
    (folder / "check.prom").rename(folder / "metrics")
    serve(sys.executable, "-m", "http.server", "--bind=127.0.0.1", "9100", cwd=folder)
    targets = [{"targets": ["127.0.0.1:9400", "127.0.0.1:9100"]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "gpus", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    server = cached("promtool/usr/bin/prometheus")
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    serve(server, *flags, "--web.listen-address=127.0.0.1:9090", cwd=folder)
    until("it has scraped thrice", lambda: query("count_over_time(accelkit_problems[1m]) > 2"))


def test_each_alert_fires_on_its_fault_and_on_no_healthy_node():
    run(cached("promtool/usr/bin/promtool"), "test", "rules", CASES)
    tested = re.findall(r"alertname: (\w+)", CASES.read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_real_metrics_raise_the_alerts_of_the_nodes_faults_and_no_others(prometheus):
    labels = [alert["labels"] for alert in until("rules have run", lambda: ask("alerts")["alerts"])]
    assert sorted((it["alertname"], it.get("device"), it.get("code")) for it in labels) == [
        ("AccelkitCheckFailed", None, None),
        ("AccelkitError", "nvidia:1", "remap-pending"),
        ("AccelkitWarning", "nvidia:0", "pcie-degraded"),
    ]


def test_every_metric_and_code_of_the_rules_is_real(prometheus):
    selectors = set(re.findall(r"accelkit_\w+(?:{[^}]*})?", RULES.read_text()))
    assert len(selectors) >= 10
    assert [selector for selector in selectors if not query(selector)] == []
    reasons = {it["metric"]["reason"] for it in query("accelkit_throttled")}
    assert set(re.search(r'reason=~"(.*?)"', RULES.read_text())[1].split("|")) <= reasons
    codes = set(re.findall(r"^\| `(.*?)`", (ROOT / "docs/codes.md").read_text(), re.MULTILINE))
    assert set(re.search(r'code!~"(.*?)"', RULES.read_text())[1].split("|")) <= codes


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_panel_has_data_with_the_labels_of_its_legend(prometheus, panel):
    [target] = panel["targets"]
    found = query(target["expr"].replace("$instance", ".+").replace("$__rate_interval", "1m"))
    assert found
    assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= set(found[0]["metric"])


@pytest.mark.parametrize("unit", sorted(UNITS.iterdir()), ids=lambda unit: unit.name)
def test_systemd_has_nothing_to_say_of_a_unit(unit, tmp_path):
    for path in UNITS.iterdir():
        text = path.read_text().replace("/usr/local/bin/accelkit", shutil.which("accelkit"))
        (tmp_path / path.name).write_text(text)
    assert run("sh", "-c", 'systemd-analyze verify --man=no "$0" 2>&1', tmp_path / unit.name) == ""
