from tests.support import until


def pending(site):
    return [approval["id"] for approval in site.operator.get("/v1/approvals").json()["approvals"]]


def test_the_operator_approves_and_the_waiting_host_learns_of_it(site):
    approval = site.call("deploy", to="staging")["approval"]
    path = f"/v1/approvals/{approval['id']}"
    assert approval["id"] in pending(site)
    assert site.host.post(f"{path}/resolve", json={"decision": "allow-once"}).status_code == 403
    assert site.host.post(f"{path}/wait", json={"token": approval["token"], "waitMs": 0}).json()["resolution"] is None

    assert site.operator.post(f"{path}/resolve", json={"decision": "allow-once"}).status_code == 200
    assert site.host.post(f"{path}/wait", json={"token": approval["token"], "waitMs": 5000}).json()["allowed"]
    assert site.operator.post(f"{path}/resolve", json={"decision": "deny"}).status_code == 409


def test_a_host_reports_only_on_its_own_approval(site):
    mine, other = (site.call("deploy", to=place)["approval"] for place in ("here", "there"))
    report = {"token": mine["token"], "decision": "allow-once"}
    assert site.host.post(f"/v1/approvals/{other['id']}/report", json=report).status_code == 409
    assert site.host.post(f"/v1/approvals/{mine['id']}/report", json=report | {"id": other["id"]}).json()["allowed"]
    assert other["id"] in pending(site)


def test_a_grant_is_listed_and_revoked(site):
    approval = site.call("deploy", to="always")["approval"]
    site.operator.post(f"/v1/approvals/{approval['id']}/resolve", json={"decision": "allow-always"})
    [grant] = until(lambda: site.operator.get("/v1/grants").json()["grants"])
    assert site.call("deploy", to="always")["outcome"] == "allow"
    assert site.operator.delete(f"/v1/grants/{grant['id']}").status_code == 200
    assert site.call("deploy", to="always")["outcome"] == "ask"
