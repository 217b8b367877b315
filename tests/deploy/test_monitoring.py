import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import until
from tests.web.clients import PLUGIN, Site

pytestmark = pytest.mark.slow

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"
ALERTS, DASHBOARD = ((MONITORING / name).read_text() for name in ("alerts.yml", "dashboard.json"))


def promtool(*arguments, input=""):
    done = subprocess.run(["promtool", *arguments], cwd=MONITORING, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_when_it_should_and_not_before():
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")
    tested = re.findall(r"alertname: (\w+)\n +exp_alerts", (MONITORING / "alerts.test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", ALERTS))


def test_the_dashboards_queries_parse(tmp_path):
    panels = json.loads(re.sub(r"\$__(rate_interval|range)", "5m", DASHBOARD))["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_a_real_scrape_is_clean_and_has_every_metric_that_is_queried(machine):
    machine.write("desk.py", PLUGIN + '    plugin.on("after_tool_call", name="watch")(lambda event, ctx: None)\n')
    site = Site(machine, machine.up())
    machine.worker("desk.py")
    site.call("rm")
    queried = set(re.findall(r"busmw_\w+", ALERTS + DASHBOARD))
    until(lambda: queried <= set(re.findall(r"(?m)^busmw_\w+", site.operator.get("/metrics").text)))
    promtool("check", "metrics", input=site.operator.get("/metrics").text)
