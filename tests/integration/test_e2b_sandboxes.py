from harness.e2b import Sandbox
from harness.gateway import Gateway


def test_a_sandbox_is_killed_once(deployment):
    deployment.start_worker()
    gateway = Gateway(deployment)
    gateway.wait_for_log("connected to the broker")
    sandbox = Sandbox.create(gateway)
    assert [sandbox.kill().status, sandbox.kill().status] == [204, 404]
