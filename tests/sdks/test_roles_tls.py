import json

import pytest

from tests.support import tool_call

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("language", ["python", "node", "go"])
def test_a_worker_trusts_the_certificates_that_roles_makes(machine, probe, language, host):
    machine.run("roles", "--tls", "--plugin=probe").check_returncode()
    machine.nats("--config", "roles/nats.conf", "--tls", "--tlscert", "roles/nats.pem", "--tlskey", "roles/nats.pem")
    machine.env |= {"BUSMW_URL": f"tls://{host}:{machine.nats_port}", "BUSMW_CREDS": "roles"}
    machine.env["BUSMW_TLS_CA"] = "roles/ca.pem"
    machine.serve()
    probe(language).ready()
    (verdict,) = machine.json("check", input=json.dumps({"hook": "before_tool_call", "event": tool_call(trail=[])}))
    assert len(verdict["result"]["params"]["trail"]) == 1
