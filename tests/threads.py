"""The three roles on threads of this process, joined by queues that record every message."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor

from mpctensor.protocol.party import Party


class Wires:
    def __init__(self, role, queues):
        self.role, self.queues, self.received = role, queues, []

    def send(self, peer, raw):
        self.queues[self.role, peer].put(raw.copy())

    def receive(self, peer, size):
        self.received.append(self.queues[peer, self.role].get(timeout=60))
        assert self.received[-1].size == size
        return self.received[-1].copy()

    def flush(self):
        pass


def at_each_party(work):
    """The results of `work(party, wires, keys)`, with fresh keys."""
    keys = [os.urandom(16) for _ in range(4)]
    queues = {(i, j): queue.SimpleQueue() for i in range(3) for j in range(3)}

    def run(role):
        wires, own = Wires(role, queues), {peer: keys[3 if peer == role else 3 - role - peer] for peer in range(3)}
        return work(Party(role, wires, own), wires, own)

    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(run, range(3)))
