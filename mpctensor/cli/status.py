"""`mpctensor status`."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import typer

from mpctensor.cli.common import Config, say
from mpctensor.transport import cluster as files
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES, Cluster, Credentials
from mpctensor.transport.diagnosis import ask_health, name_problem
from mpctensor.transport.identity import date_problem

_RENEWAL_DAYS = 30


def _findings(
    cluster: Cluster, credentials: Credentials, lane: int, role: int, answer: wire_pb2.Health | Exception
) -> list[str]:
    if isinstance(answer, Exception):
        return [str(answer)]
    theirs, ours = (answer.release, answer.version), (version("mpctensor"), rpc.VERSION)
    if theirs != ours:
        return [
            "it runs release {} (protocol {}) and this is {} ({}); install the same one everywhere".format(
                *theirs, *ours
            )
        ]
    dates = date_problem(cluster.parties[role].certificate, _RENEWAL_DAYS)
    name = name_problem(answer.caller, cluster, credentials)
    checks = {
        f"it {name}": bool(name),
        "its cluster file has another `distant` or `lanes`; copy one file to all": answer.settings != cluster.settings,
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
        problems = _findings(cluster, credentials, lane, role, answer)
        where = PARTIES[role] + f", lane {lane}," * (cluster.lanes > 1) + f" at {cluster.parties[role].address}"
        say("\n  ".join([f"{where}: {'PROBLEM' if problems else 'ok'}", *problems]))
        healthy &= not problems
    raise typer.Exit(0 if healthy else 1)
