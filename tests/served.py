"""Parties on fixed ports with lasting state, started as `mpctensor serve` starts them."""

import io
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import chdir, redirect_stderr, redirect_stdout

import pytest

from mpctensor.cli import run as run_command
from mpctensor.client.local import party_command
from mpctensor.transport.setup import create_trial

COMMAND = [sys.executable, "-m", "mpctensor.cli"]


def cli(*arguments, cwd=None, expect=0, stdin=""):
    done = subprocess.run([*COMMAND, *map(str, arguments)], cwd=cwd, input=stdin, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def command(*arguments, cwd=".", expect=0):
    """As `cli`, in this process, which spares a second of imports."""
    output = io.StringIO()
    with chdir(cwd), redirect_stdout(output), redirect_stderr(output), pytest.raises(SystemExit) as end:
        run_command(list(map(str, arguments)))
    code, message = (1, end.value.code) if isinstance(end.value.code, str) else (end.value.code, "")
    assert code == expect, output.getvalue() + message
    return output.getvalue() + message


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_ports(count):
    """The first of a run of free ports, below the range that outgoing connections use."""
    for first in range(21_000, 30_000, count):
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first
        except OSError:
            continue
    raise OSError("no free ports")


class Served:
    def __init__(self, folder, settings="", clients=("alice", "bob")):
        self.folder, self.port, self.processes = folder, free_ports(6), {}
        create_trial(folder, [f"127.0.0.1:{self.port + role}" for role in range(3)], clients)
        self.alice, self.bob, self.cluster = (folder / f"{name}.toml" for name in ("alice", "bob", "cluster"))
        self.cluster.write_text(self.cluster.read_text() + settings)

    def start(self, *roles, before=(), **environment):
        for role in roles:
            arguments = self.cluster, role, self.folder / f"party{role}.key", self.state(role)
            words, inherited = party_command(*arguments, "--metrics", f"127.0.0.1:{self.port + 3 + role}")
            with (self.folder / f"party{role}.log").open("a") as log:
                self.processes[role] = subprocess.Popen(
                    [*before, *words], env=inherited | environment, stdout=subprocess.PIPE, stderr=log
                )
        for role in roles:
            assert b"listening" in self.processes[role].stdout.readline(), self.log(role)
        return self

    def stop(self, *roles, how=signal.SIGKILL):
        for role in roles:
            self.processes[role].send_signal(how)
        return [self.processes[role].communicate() and self.processes.pop(role).returncode for role in roles]

    def state(self, role):
        return self.folder / f"party{role}-state"

    def log(self, role):
        return (self.folder / f"party{role}.log").read_text()

    def metric(self, role, name):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        lines = opener.open(f"http://127.0.0.1:{self.port + 3 + role}/metrics").read().decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(name))

    def run(self, *arguments, expect=0):
        return command(*arguments, cwd=self.folder, expect=expect)

    def status(self, expect=0):
        return self.run("status", "-c", self.alice, expect=expect)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop(*self.processes)
