"""Three party processes on this machine."""

import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from mpctensor import machine
from mpctensor.client.connection import Connection
from mpctensor.errors import PartyError
from mpctensor.transport import rpc
from mpctensor.transport.setup import create_trial, write_cluster

DEFAULT_CLIENT = "client"


def party_command(*arguments: object) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a party process. It imports the `party` beside this package, never a user's."""
    root = str(Path(__file__).parents[2])
    start = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('party', run_name='__main__')"
    # A party never calls BLAS, and idle BLAS threads would spin on its cores.
    return [sys.executable, "-P", "-c", start, root, *map(str, arguments)], os.environ | {"OPENBLAS_NUM_THREADS": "1"}


def _stop(processes: list["subprocess.Popen[bytes]"], folder: Path, owner: int) -> None:
    if os.getpid() != owner:
        return
    for process in processes:
        process.kill()
    for process in processes:
        process.communicate()
    shutil.rmtree(folder, ignore_errors=True)


class LocalParties:
    """The processes and their throwaway keys. Both go when this is stopped, or when this process dies."""

    def __init__(self, clients: Sequence[str], distant: bool = False) -> None:
        rpc.check_process()
        self.folder = Path(tempfile.mkdtemp(prefix="mpctensor-"))
        self.processes: list[subprocess.Popen[bytes]] = []
        self.stop = weakref.finalize(self, _stop, self.processes, self.folder, os.getpid())
        try:
            create_trial(self.folder, ["127.0.0.1:0"] * 3, clients, distant)
            self.processes.extend(self.start(role) for role in range(3))
            self.addresses = [f"127.0.0.1:{self.port(role)}" for role in range(3)]
            write_cluster(self.folder, self.addresses, clients, distant)
        except BaseException:
            self.stop()
            raise

    def start(self, role: int) -> "subprocess.Popen[bytes]":
        key = self.folder / f"party{role}.key"
        command, environment = party_command(
            self.folder / "cluster.toml", role, key, self.folder / f"state{role}", "--parent", os.getpid()
        )
        environment.setdefault("MPCTENSOR_THREADS", str(-(-machine.cores() // 3)))
        # In a session of its own, a party does not get the terminal's Ctrl-C.
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
        )

    def port(self, role: int) -> int:
        output = self.processes[role].stdout
        if output is None or not (line := output.readline().strip()):
            raise PartyError(role, "failed to start; its error is printed above")
        return int(line)

    def config(self, client: str) -> Path:
        return self.folder / f"{client}.toml"


class Local(Connection):
    def __init__(self, clients: Sequence[str]) -> None:
        if isinstance(clients, str):
            raise TypeError("clients must be a list of names")
        self._clients = list(dict.fromkeys([DEFAULT_CLIENT, *clients]))
        self._others: list[Connection] = []
        self.parties = LocalParties(self._clients)
        super().__init__(self.parties.config(DEFAULT_CLIENT))

    def connect(self, name: str) -> Connection:
        """Connect as one of the `clients`."""
        if name not in self._clients:
            raise ValueError(f"there is no client {name!r}; mt.local(clients=...) named {self._clients}")
        self._others = [*(other for other in self._others if not other.closed), Connection(self.parties.config(name))]
        return self._others[-1]

    def close(self) -> None:
        """Stop the parties."""
        for other in self._others:
            other.close()
        super().close()
        self.parties.stop()


def local(clients: Sequence[str] = ()) -> Local:
    """Start three party processes on loopback, with throwaway certificates, and connect to them."""
    return Local(clients)
