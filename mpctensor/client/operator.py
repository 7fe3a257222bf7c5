"""An operator's requests, under a party's own key."""

from collections.abc import Callable, Sequence
from typing import Self

from mpctensor.client.remote import Remote
from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import Cluster, Credentials
from mpctensor.transport.copies import Copies, Place, behind, key_at, settled
from mpctensor.transport.streams import delimited


class Operator:
    def __init__(self, load: Callable[[], tuple[Cluster, Credentials]]) -> None:
        self._remote = Remote(load)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._remote.close()

    def inventory(self, verify: Sequence[float] = (0, 0, 0)) -> dict[Place, Copies]:
        """Every entry's copies, sources first. Each party first verifies its files for up to so many seconds."""
        found = self._remote.listings("Inventory", *(wire_pb2.Inventory(verify_seconds=s) for s in verify))
        return {
            place: settled(lambda place=place: self._copies(place), copies, behind)  # type: ignore[misc]
            for place, copies in sorted(found.items())
        }

    def _copies(self, place: Place) -> Copies:
        return self._remote.listings("Inventory", *[wire_pb2.Inventory(key=key_at(place))] * 3).get(place, [[], [], []])

    def ask(self, action: "wire_pb2.Upkeep.Action", place: Place, assume_in_range: bool = False) -> None:
        request = wire_pb2.Upkeep(action=action, key=key_at(place), assume_in_range=assume_in_range)
        with self._remote.exchange() as line:
            for role in range(3):
                line.send(role, [delimited(request)])
            for reader in line.readers:
                reader.read_message(wire_pb2.Result)
