"""What a party says when it is asked what is wrong."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

from mpctensor.client.operator import Operator
from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES
from mpctensor.transport.copies import TWO_LOST, behind, label_of, lacking, standing
from mpctensor.transport.diagnosis import ask_health
from party import policy
from party.limits import connections_problem
from party.state import State

# Each look verifies more of the files that have not been read since the party started, or since they changed.
_VERIFY_SECONDS = 2
_MAX_NAMES = 20


def _listed(entries: list[wire_pb2.Entry], caller: str) -> str:
    shown = [label_of(e.key) for e in entries if caller in PARTIES or policy.may_see(caller, e)][:_MAX_NAMES]
    others = len(entries) - len(shown)
    return ", ".join([*shown, *[f"{others} {'more ' * bool(shown)}entries that are not listed here"] * bool(others)])


def _entry_problems(state: State, caller: str) -> list[str]:
    name, role = PARTIES[state.role], state.role
    try:
        with Operator(state.identity) as operator:
            inventory = operator.inventory([_VERIFY_SECONDS * (peer == role) for peer in range(3)])
    except (PartyError, AccessError) as error:
        return [f"it cannot compare its entries with the others': {error}"]
    found: dict[str, list[wire_pb2.Entry]] = {}
    for copies in inventory.values():
        if role in behind(copies) and (entry := standing(copies)) is not None:
            remedy = f"its operator can run `mpctensor repair {name}`"
            if entry.deleted:
                problem = f"it has missed the deletion of {{}}; {remedy}"
            elif len(lacking(copies, entry)) > 1:
                problem = f"it and another party lack {{}}; {TWO_LOST}"
            elif any(copy.damaged for copy in copies[role]):
                problem = f"its shares of {{}} are damaged; {remedy}"
            else:
                problem = f"it has lost, or has an older write of, {{}}; {remedy}"
            found.setdefault(problem, []).append(entry)
    return [problem.format(_listed(entries, caller)) for problem, entries in found.items()]


def _problems(state: State, caller: str) -> list[str]:
    state.roster.refresh()
    cluster, credentials = state.identity()
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda peer: ask_health(cluster, peer, credentials), state.peers))
    links = [f"from there, {answer}" for answer in answers if isinstance(answer, Exception)]
    stale_file = state.roster.problem and f"it keeps its last good cluster file, since {state.roster.problem}"
    own = [stale_file, state.key_problem, state.folder.problem(), connections_problem(len(state.sessions))]
    own += [
        f"it refuses the client {name}, as that name was revoked; see `mpctensor client renew`"
        for name in cluster.clients
        if not state.is_client(name)
    ]
    return [*filter(None, own), *(links or _entry_problems(state, caller))]


def report(state: State, caller: str, thorough: bool) -> wire_pb2.Health:
    return wire_pb2.Health(
        problems=_problems(state, caller) if thorough else (),
        version=rpc.VERSION,
        release=version("mpctensor"),
        caller=caller,
        lane=state.lane,
        draining=state.admission.draining,
        settings=state.roster.cluster.settings,
    )
