import json
import re
import subprocess

from manual import ROOT
from servers import until

from edgewarden.gateway.config import OutputSettings
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.storage.store import FeedIncident

RULES = ROOT / "examples/prometheus-rules.yml"


def test_the_series_pass_promtool_and_the_example_rules_fire_on_them(
    serve, traffic, incident, program, tmp_path
):
    page = serve(
        "lorawan", "webhook", site={"output": (OutputSettings(url=str(tmp_path / "out")),)}
    )
    components = page.service.components
    components.feeds["lorawan"].deliver(traffic.messages[:50])
    until(lambda: page.metric("gateway_last_seen_timestamp_seconds", feed="lorawan"))
    components.store.mutes.add(Target("device", "muted"), 0, 4e9)
    at_gateway = {"gateways": ("aa55",), "severity": "high"}
    incidents = [incident(**at_gateway), incident("b2", devices=("muted",), **at_gateway)]
    components.store.record(FeedIncident("lorawan", each) for each in incidents)
    assert page.metric("open_incidents", severity="high") == 2
    assert page.metric("alarms", threat="jamming", severity="high") == 1
    assert page.metric("gateway_alarms", gateway="aa55", threat="jamming", severity="high") == 1

    promtool, text = program("promtool"), page.http.get("/metrics").text
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("edgewarden_")]
    names = {series.partition("{")[0] for series, _ in samples}
    assert set(re.findall(r"edgewarden_\w+", RULES.read_text())) <= names
    both = 'alertstate="firing", feed="lorawan", threat="jamming"'
    firing = [
        'alertname="EdgewardenHighIncident", severity="critical"',
        'alertname="EdgewardenGatewayIncident", gateway="aa55", severity="warning"',
    ]
    expected = [{"labels": f"ALERTS{{{labels}, {both}}}", "value": 1} for labels in firing]
    trial = {
        "interval": "1m",
        "input_series": [
            {"series": series, "values": f"{value}+0x30"} for series, value in samples
        ],
        "promql_expr_test": [{"expr": "ALERTS", "eval_time": "20m", "exp_samples": expected}],
    }
    (tmp_path / "trial.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [trial]}))
    subprocess.run([promtool, "check", "rules", RULES], check=True)
    subprocess.run([promtool, "test", "rules", tmp_path / "trial.yml"], check=True)
