"""`mpctensor status`."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import typer

from mpctensor.cli.common import Config, say
from mpctensor.transport import cluster as files
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES, Cluster
from mpctensor.transport.diagnosis import ask_health
from mpctensor.transport.identity import date_problem

_RENEWAL_DAYS = 30


def _findings(cluster: Cluster, lane: int, role: int, answer: wire_pb2.Health | Exception) -> list[str]:
    if isinstance(answer, Exception):
        return [str(answer)]
    dates = date_problem(cluster.parties[role].certificate, _RENEWAL_DAYS)
    checks = {
        f"it runs release {answer.release} and this is {version('mpctensor')}; install the same one everywhere": (
            (answer.version, answer.release) != (rpc.VERSION, version("mpctensor"))
        ),
        "its cluster file has another `distant` or `lanes`; copy one file to all": (
            answer.settings != cluster.settings
        ),
        f"it serves lane {answer.lane}; start it with --lane {lane}": answer.lane != lane,
        "it is shutting down; start it again": answer.draining,
        f"its certificate {dates}": bool(dates),
    }
    return [*(problem for problem, found in checks.items() if found), *answer.problems]


def status(config: Config) -> None:
    """Check every link, certificate, version, disk and stored entry, and say how to fix what is wrong."""
    first, credentials = files.load_client(config)
    places = [(files.load_client(config, lane)[0], lane, role) for lane in range(first.lanes) for role in range(3)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda place: ask_health(place[0], place[2], credentials, thorough=True), places))
    healthy = not (dates := date_problem(credentials.certificate, _RENEWAL_DAYS))
    if dates:
        say(f"PROBLEM: this client's certificate {dates}")
    if first.name_of(credentials.certificate) is None:
        healthy = False
        say(f"PROBLEM: {files.NOT_LISTED}")
    for (cluster, lane, role), answer in zip(places, answers, strict=True):
        problems = _findings(cluster, lane, role, answer)
        say(
            "\n  ".join(
                [f"{PARTIES[role]} at {cluster.parties[role].address}: {'PROBLEM' if problems else 'ok'}", *problems]
            )
        )
        healthy &= not problems
    raise typer.Exit(0 if healthy else 1)
