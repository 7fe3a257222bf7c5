"""Prometheus metrics. They hold public facts only."""

import re
from collections.abc import Iterator, Mapping

from prometheus_client import REGISTRY, Counter, Histogram, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.identity import expiry
from party.state import State

JOBS = Counter("mpctensor_jobs", "Jobs, by outcome", ["outcome"])
JOB_SECONDS = Histogram(
    "mpctensor_job_seconds",
    "Time to run a job",
    buckets=(0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600, 4 * 3600, 24 * 3600),
)
SENT_BYTES = Counter("mpctensor_sent_bytes", "Bytes sent to the other parties")


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"mpctensor_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"mpctensor_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _Gauges(Collector):
    def __init__(self, state: State) -> None:
        self._state = state

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state = self._state
        cluster, credentials = state.identity()
        yield _gauge("sessions", "Connected clients", len(state.sessions))
        yield _gauge("running_jobs", "Jobs that are running", state.admission.running.total())
        yield _gauge("held_bytes", "Shares held in memory for connected clients", state.held_bytes())
        yield _gauge("memory_limit_bytes", "For held shares and running jobs", cluster.limits.memory_gb * 1e9)
        yield _gauge("disk_free_bytes", "Free space for the state folder", state.folder.free_bytes())
        yield _gauge("disk_writable", "Whether a test write to the state folder works", not state.folder.problem())
        yield _gauge("quota_bytes", "What each owner may store", cluster.limits.stored_gb * 1e9)
        yield _gauges("stored_bytes", "What counts against each owner's quota", "owner", state.store.usage())
        yield _gauge("cluster_file_ok", "Whether the cluster file as it stands is in use", not state.roster.problem)
        peers = {PARTIES[peer]: is_up for peer, is_up in state.peers.items()}
        yield _gauges("peer_up", "Whether another party answers this one", "peer", peers)
        members = {**dict(zip(PARTIES, cluster.parties, strict=True)), **cluster.clients}
        certificates = {name: member.certificate for name, member in members.items()}
        certificates[PARTIES[state.role]] = credentials.certificate
        expiries = {name: expiry(certificate).timestamp() for name, certificate in certificates.items()}
        yield _gauges("certificate_expiry_timestamp_seconds", "When each certificate expires", "name", expiries)


def serve(address: str, state: State) -> None:
    if not (match := re.fullmatch(r"(?:\[(.+)\]:|([^:]*):)?([0-9]{1,5})", address)) or int(match[3]) >= 1 << 16:
        raise ValueError(f"--metrics must be HOST:PORT or [IPV6]:PORT, with a port up to 65535, not {address!r}")
    REGISTRY.register(_Gauges(state))
    try:
        start_http_server(int(match[3]), match[1] or match[2] or "127.0.0.1")
    except OSError as error:
        raise OSError(f"cannot serve metrics on {address}: {error.strerror}") from None
