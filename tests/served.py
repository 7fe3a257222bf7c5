"""Parties started with `mpctensor serve`, as an operator would."""

import signal
import socket
import subprocess
import sys
import time
import urllib.request

COMMAND = [sys.executable, "-m", "mpctensor.cli"]


def cli(*arguments, cwd=None, expect=0, stdin=""):
    done = subprocess.run([*COMMAND, *map(str, arguments)], cwd=cwd, input=stdin, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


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
    def __init__(self, folder, settings=""):
        self.folder, self.port, self.processes = folder, free_ports(6), {}
        cli("init", folder, "--client", "alice", "--client", "bob", "--port", self.port)
        self.alice, self.bob, self.cluster = (folder / f"{name}.toml" for name in ("alice", "bob", "cluster"))
        self.cluster.write_text(self.cluster.read_text() + settings)

    def start(self, *roles):
        for role in roles:
            command = [*COMMAND, "serve", f"party{role}", "--metrics", f"127.0.0.1:{self.port + 3 + role}"]
            self.processes[role] = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        for role in roles:
            assert b"listening" in self.processes[role].stdout.readline()
        return self

    def stop(self, *roles, how=signal.SIGKILL):
        for role in roles:
            self.processes[role].send_signal(how)
        return [self.processes[role].communicate() and self.processes.pop(role).returncode for role in roles]

    def metric(self, role, name):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        lines = opener.open(f"http://127.0.0.1:{self.port + 3 + role}/metrics").read().decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(name))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop(*self.processes)
