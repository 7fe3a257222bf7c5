"""Running parties: identities, limits, health, restarts and clients that break the rules."""

import signal
import subprocess
import sys
import threading

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import mpctensor as mt
from mpctensor.client.draft import Draft
from mpctensor.graph.node import in_order
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import load_client, load_credentials
from mpctensor.transport.streams import delimited
from tests.served import Served, cli, wait_until


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(
        tmp_path_factory.mktemp("served"), "\n[limits]\nmemory_gb = 1\nstored_gb = 0.001\njobs = 2\n"
    ) as parties:
        yield parties.start(2, 0, 1)


def compute(draft):
    graph = wire_pb2.Graph(program=draft.program, held=draft.values("held"))
    return delimited(wire_pb2.Request(compute=wire_pb2.Compute(graph=graph)))


def slow(x):
    for _ in range(40):
        x = abs(x)
    return x


def test_no_certificate_gets_no_answer(served):
    cluster, _ = load_client(served.alice)
    options = [("grpc.ssl_target_name_override", "party0"), ("grpc.enable_http_proxy", 0)]
    anonymous = grpc.ssl_channel_credentials(cluster.parties[0].certificate)
    address = cluster.parties[0].address
    for channel in (grpc.secure_channel(address, anonymous, options), grpc.insecure_channel(address, options)):
        with channel, pytest.raises(grpc.RpcError) as caught:
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE


def test_health_with_a_certificate(served):
    cluster, credentials = load_client(served.alice)
    with rpc.open_channel(cluster, 1, credentials) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_clients_are_added_and_revoked_without_a_restart(served):
    cli("keygen", "carol", cwd=served.folder)
    with pytest.raises(mt.AccessError, match="mpctensor client add"):
        mt.connect(served.folder / "carol.toml")
    cli("client", "add", "carol.crt", cwd=served.folder)
    with mt.connect(served.folder / "carol.toml"):
        assert mt.RttTensor(1).reveal() == 1
        cli("client", "revoke", "carol", cwd=served.folder)
        with pytest.raises(mt.AccessError, match="revoked"):
            mt.RttTensor(1).reveal()
    with pytest.raises(mt.AccessError, match="revoked"):
        mt.connect(served.folder / "carol.toml")


def test_a_client_cannot_pose_as_a_party_nor_a_party_as_a_client(served):
    cluster, alice = load_client(served.alice)
    party = load_credentials(served.folder / "party2.key", cluster.parties[2].certificate)
    for credentials, method, message in (
        (alice, "Link", "alice is not a party"),
        (party, "Attach", "party2 is not a client"),
    ):
        with rpc.open_channel(cluster, 1, credentials) as channel, pytest.raises(grpc.RpcError, match=message):
            next(channel.unary_stream(rpc.method(method))(b""))
    assert "not the private key" in cli("serve", "party0", "--key", "alice.key", cwd=served.folder, expect=1)


@pytest.mark.parametrize("odd", [lambda x: x * 3, lambda x: x + 2])
def test_different_programs_or_constants_are_refused(served, odd):
    with mt.connect(served.alice) as session:
        x = mt.RttTensor([1])
        mt.evaluate(x)
        line = session.remote.line()
        for role, y in enumerate([x * 2, x * 2, odd(x)]):
            draft = Draft(in_order([y.node]))
            line.send(role, [compute(draft), draft.public_bytes()])
        with pytest.raises(grpc.RpcError):
            line.readers[0].read_message(wire_pb2.Result)
        assert "different job" in str(line.failure())
        assert x.reveal() == 1


def test_a_second_share_of_an_input_is_refused(served):
    """P2 takes its masked value from P1 alone, so bytes sent to it directly can only be a bad next job."""
    with mt.connect(served.alice) as session:
        line, draft = session.remote.line(), Draft(in_order([mt.RttTensor([1]).node]))
        for role, share in enumerate([bytes(32), bytes(8), b"\4\0\0\0\xff\xff\xff\xff"]):
            line.send(role, [compute(draft), share])
        with pytest.raises(grpc.RpcError):
            line.readers[2].read(1 << 20)
        assert "party2 refused the job: malformed" in str(line.failure())


def test_limits_refuse_a_job_before_it_allocates(served):
    with mt.connect(served.alice):
        x = mt.RttTensor(np.ones(40_000))
        with pytest.raises(mt.PartyError, match=r"needs about 1e\+02 GB"):
            mt.evaluate(x[:, None] + x)
        with pytest.raises(mt.PartyError, match="may store"):
            mt.store("large", x)
        assert served.metric(1, "process_resident_memory_bytes") < 1e9
        busy = threading.Thread(target=slow(np.tile(x, 10)).reveal)
        busy.start()
        wait_until(lambda: served.metric(1, "mpctensor_running_jobs"))
        with mt.connect(served.alice), pytest.raises(mt.PartyError, match="jobs at once"):
            mt.RttTensor(1).reveal()
        busy.join()


def test_a_client_that_vanishes_leaves_nothing(served):
    script = f"""
import numpy as np, mpctensor as mt
mt.connect({str(served.bob)!r})
x = mt.RttTensor(np.ones(10**6))
mt.evaluate(x)
print(flush=True)
while True:
    np.exp(x).reveal()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        wait_until(lambda: served.metric(2, "mpctensor_held_bytes") >= 32e6)
        client.kill()
    names = "mpctensor_held_bytes", "mpctensor_sessions", "mpctensor_running_jobs"
    wait_until(lambda: not any(served.metric(role, name) for role in range(3) for name in names))


@pytest.mark.parametrize("role", [0, 2])
def test_sigterm_lets_the_job_finish_and_the_client_reconnects(served, role):
    with mt.connect(served.alice):
        mt.store("kept", [5])
        held = mt.RttTensor(-np.ones(400_000, np.float32))
        mt.evaluate(held)

        def terminate():
            wait_until(lambda: served.metric(role, "mpctensor_running_jobs"))
            codes.extend(served.stop(role, how=signal.SIGTERM))

        codes, stopper = [], threading.Thread(target=terminate)
        stopper.start()
        assert slow(held).sum().reveal() == 400_000
        stopper.join()
        assert codes == [0]
        assert "check that `mpctensor serve` runs there" in cli("status", "-c", served.alice, expect=1)
        served.start(role)
        assert mt.load("kept").reveal() == 5
        with pytest.raises(mt.PartyError, match="a restart loses"):
            held.reveal()
    assert cli("status", "-c", served.alice).count(": ok") == 3
