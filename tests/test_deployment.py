"""The deployment page's own commands, with each party and client in a network namespace of its own."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.served import COMMAND

ROOT = Path(__file__).parent.parent
HOSTS = ["party0", "party1", "party2", "alice", "bob"]


def namespace(host):
    return f"mpc{os.getpid()}{host}"


def ip(host, arguments):
    subprocess.run(["ip", "-n", namespace(host), *arguments.split()], check=True)


@pytest.fixture
def network():
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", namespace("switch")]).returncode:
        pytest.skip("network namespaces need root and iproute2")
    try:
        ip("switch", "link add bridge0 up type bridge")
        for number, host in enumerate(HOSTS, 1):
            subprocess.run(["ip", "netns", "add", namespace(host)], check=True)
            ip("switch", f"link add {host} master bridge0 up type veth peer name eth0 netns {namespace(host)}")
            ip(host, f"address add 10.77.0.{number}/24 dev eth0")
            ip(host, "link set eth0 up")
        yield
    finally:
        for host in (*HOSTS, "switch"):
            subprocess.run(["ip", "netns", "delete", namespace(host)])


def write_tables(folder):
    rng = np.random.default_rng(0)
    age, income = rng.uniform(20, 80, 300), rng.uniform(1e4, 2e5, 300)
    labels = np.column_stack([np.arange(300), (age - 50) / 17 > (income - 1.05e5) / 5.5e4])[rng.permutation(300)[:200]]
    features = np.column_stack([np.arange(300), age, income])
    np.savetxt(folder / "alice/features.csv", features, delimiter=",", header="id,age,income", comments="")
    np.savetxt(folder / "bob/labels.csv", labels, delimiter=",", header="id,label", comments="")


def test_train_restart_and_score(network, tmp_path):
    for host in HOSTS:
        (tmp_path / host).mkdir()
    write_tables(tmp_path)
    shutil.copy(ROOT / "examples/joint_model.py", tmp_path / "alice")
    parties = {}

    def start(host, line):
        program, *arguments = shlex.split(line)
        command = ["ip", "netns", "exec", namespace(host), *(COMMAND if program == "mpctensor" else [sys.executable])]
        process = subprocess.Popen([*command, *arguments], cwd=tmp_path / host, stdout=subprocess.PIPE, text=True)
        if " serve " in line:
            parties[host, line] = process
            assert "listening" in process.stdout.readline()
        return process

    try:
        for host, line in re.findall(r"^(\w+)\$ (.*)$", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE):
            if line.endswith(" score"):
                for key, process in list(parties.items()):
                    process.kill()
                    process.communicate()
                    start(*key)
            process = start(host, line)
            if " serve " not in line:
                output = process.communicate()[0]
                assert process.returncode == 0, line + output
            # Only public files travel between hosts.
            for path in (path for kind in ("*.crt", "cluster.toml", "*.job") for path in (tmp_path / host).glob(kind)):
                for other in HOSTS:
                    if not (tmp_path / other / path.name).exists():
                        shutil.copy(path, tmp_path / other)
    finally:
        for process in parties.values():
            process.kill()
            process.communicate()
    assert np.load(tmp_path / "bob/outputs.npz")["accuracy"] > 0.9
