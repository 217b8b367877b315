import json

import pytest

from bus_middleware import connect
from bus_middleware.errors import PolicyError
from bus_middleware.policy import load_policy
from bus_middleware.policy.loading import load_project
from bus_middleware.policy.trust import Project, write_trusted
from bus_middleware.testing import local_bus
from tests.support import tool_call

MAIN = "validators: {main: {use: rule, tools: [drop], with: {deny: true}}}"
PROJECT = "validators: {deploys: {use: ./check.py, tools: [deploy]}}"
REFUSING = "def validate(tool, params, context):\n    return {'valid': False, 'error': 'not on Fridays'}\n"


@pytest.fixture
def shop(machine):
    machine.write("shop/check.py", REFUSING)
    return machine.write("shop/busmw.yaml", PROJECT).parent


def trust(folder):
    project = Project(folder=str(folder), name=folder.name)
    load_project(project)
    write_trusted([project])


async def deploy(bus, **ctx):
    return await bus.emit("before_tool_call", tool_call("deploy"), {key: str(value) for key, value in ctx.items()})


async def test_a_trusted_project_holds_in_its_workspace_as_it_was_trusted(machine, shop):
    trust(shop)
    (machine.folder / "link").symlink_to(shop)
    machine.write("shop/check.py", "raise SystemExit('this was never trusted')")
    (shop / "busmw.yaml").unlink()
    policy = load_policy(machine.write("busmw.yaml", MAIN), with_trusted=True)
    async with policy.running() as plugin, local_bus(plugin) as bus:
        for inside in (shop, shop / "src", f"{shop}/../shop/", machine.folder / "link"):
            assert (await deploy(bus, workspaceDir=inside, cwd="/elsewhere")).reason == "shop.deploys: not on Fridays"
        assert not await deploy(bus, cwd=shop)
        assert await deploy(bus, workspaceDir=f"{shop}-2")
        assert await deploy(bus)


async def test_a_trusted_script_cannot_import_what_lies_beside_its_original(machine, shop):
    machine.write("shop/helper.py", "")
    machine.write("shop/check.py", "import helper\n" + REFUSING)
    with pytest.raises(PolicyError, match="helper"):
        async with load_project(Project(folder=str(shop), name="shop")).running():
            pass


@pytest.mark.restarts
async def test_trusting_changing_and_removing_on_a_running_bus(machine, shop):
    up = machine.up(MAIN)

    def problems():
        done = machine.run("status", "--json")
        return json.loads(done.stdout)["problems"]

    async with connect() as bus:
        assert await deploy(bus, workspaceDir=shop)
        assert "shop.deploys" in machine.run("trust", "shop").stdout
        assert not await deploy(bus, workspaceDir=shop)
        assert problems() == []

        machine.write("shop/check.py", REFUSING.replace("False", "True"))
        [problem] = problems()
        assert "check.py has changed since it was trusted" in problem
        assert "changed since" in machine.run("trust", "--list").stdout
    up.stop()
    machine.up()
    async with connect() as bus:
        assert not await deploy(bus, workspaceDir=shop)
        machine.write("shop/busmw.yaml", "log: {maxAge: 1s}\n" + PROJECT)
        assert "can only add checks" in machine.run("trust", "shop").stderr
        machine.write("shop/busmw.yaml", PROJECT)
        assert machine.run("trust", "shop").returncode == 0
        assert await deploy(bus, workspaceDir=shop)
        assert problems() == []

        assert "own policy" in machine.run("trust").stderr
        assert machine.run("trust", "--remove", "shop").returncode == 0
        assert (await deploy(bus, workspaceDir=shop)).steps == []
        assert list((machine.home / "trusted").iterdir()) == []
