"""What a party does unasked: it watches the others, and tidies its entries with them."""

import logging
import threading
import time
from contextlib import closing, suppress

from mpctensor.client.operator import Operator
from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.copies import label_of, place_of
from mpctensor.transport.rpc import grpc
from party.state import State

_RETRY_SECONDS, _TIDY_SECONDS, _BACK_OFF_SECONDS = 0.5, 1, 30
log = logging.getLogger("party")


def _watch(state: State, peer: int) -> None:
    """The links that carry data wait long for a silent peer, so they are cut from here."""
    while not state.admission.draining or state.lines:
        cluster, credentials = state.identity()
        with closing(rpc.Watch(cluster, peer, credentials)) as watch, suppress(grpc.RpcError):
            for _ in watch.call:
                state.peers[peer] = True
        if state.peers[peer]:
            state.peers[peer] = False
            log.info("it has lost party%d", peer)
            for links, then in list(state.lines.items()):
                links.cut(peer)
                then()
        time.sleep(_RETRY_SECONDS)


def _tidy(state: State) -> None:
    """Settle the writes that a crash cut short, and rewrite format 1, from which a party cannot always be rebuilt."""
    seen: set[object] = set()
    while not state.admission.draining:
        # A write that is under way is seldom seen twice, and would only be waited for.
        before, seen = seen, {place_of(key) for key in state.store.unsettled()}
        work = [(wire_pb2.Upkeep.SETTLE, key) for key in state.store.unsettled() if place_of(key) in before]
        work += [(wire_pb2.Upkeep.REFRESH, key) for key in state.store.outdated() if state.role == 0]
        if not (work and all(state.peers.values())):
            time.sleep(_RETRY_SECONDS if work else _TIDY_SECONDS)
            continue
        failed = False
        with Operator(state.identity) as operator:
            for action, key in work:
                try:
                    operator.ask(action, place_of(key))
                except (PartyError, AccessError, RuntimeError) as error:
                    log.warning("it could not tidy %s: %s", label_of(key), error)
                    failed = True
                    if not all(state.peers.values()):
                        break
        time.sleep(_BACK_OFF_SECONDS if failed and all(state.peers.values()) else _TIDY_SECONDS)


def start(state: State) -> None:
    for peer in state.peers:
        threading.Thread(target=_watch, args=(state, peer), daemon=True).start()
    threading.Thread(target=_tidy, args=(state,), daemon=True).start()
