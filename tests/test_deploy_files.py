"""The files in deploy/: each is checked by its own tool, and the party that it describes is started."""

import configparser
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tomllib
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from mpctensor.transport.setup import create_trial
from party.server import MAX_CALLS

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"
UNIT = DEPLOY / "mpctensor@.service"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def tool(name):
    found = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed; see .ci/run")
    return found


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unit_settings():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    return unit["Service"]


def stateful_set(*options):
    manifests = yaml.safe_load_all(output_of(tool("helm"), "template", "mpc", DEPLOY / "helm", *options))
    (found,) = (manifest["spec"] for manifest in manifests if manifest["kind"] == "StatefulSet")
    return found


def pod_and_container(*options):
    pod = stateful_set(*options)["template"]["spec"]
    (container,) = pod["containers"] + pod.get("initContainers", [])
    return pod, container


def test_every_file_names_this_release():
    release = PROJECT["version"]
    chart = yaml.safe_load((DEPLOY / "helm/Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (release, release)
    images = {
        re.search(r"docker build .*-t (\S+)", (DEPLOY / "Dockerfile").read_text())[1],
        yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["party"]["image"],
        yaml.safe_load((DEPLOY / "helm/values.yaml").read_text())["image"],
        *re.findall(r"mpctensor:\d[\w.]*", (DEPLOY / "README.md").read_text()),
    }
    assert images == {f"mpctensor:{release}"}


def test_hadolint_accepts_the_dockerfile():
    output_of(tool("hadolint"), "--failure-threshold=style", DEPLOY / "Dockerfile")


def test_systemd_accepts_the_unit(tmp_path):
    instance = shutil.copy(UNIT, tmp_path / "mpctensor@party0.service")
    done = subprocess.run([tool("systemd-analyze"), "verify", instance], capture_output=True, text=True)
    # A setting that systemd cannot read is only a warning.
    assert done.returncode == 0 and "mpctensor" not in done.stderr, done.stderr


def test_the_unit_allows_a_file_and_a_socket_for_every_call():
    assert unit_settings().getint("LimitNOFILE", fallback=1024) > 2 * MAX_CALLS


def test_the_unit_needs_nothing_newer_than_systemd_247():
    # Look a setting or a specifier up in systemd's NEWS before adding it here.
    old_settings = """CacheDirectory Environment ExecStart LimitCORE LimitNOFILE NoNewPrivileges PrivateTmp ProtectHome
        ProtectSystem RemoveIPC Restart RestrictSUIDSGID StateDirectory StateDirectoryMode TimeoutStopSec User"""
    assert set(re.findall("%.", UNIT.read_text())) <= {"%i"}
    assert set(unit_settings()) <= set(old_settings.lower().split())


def test_helm_accepts_the_chart():
    output_of(tool("helm"), "lint", "--strict", DEPLOY / "helm")


def test_the_chart_takes_pull_secrets():
    assert "imagePullSecrets" not in pod_and_container()[0]
    pod, _ = pod_and_container("--set", "imagePullSecrets[0].name=first,imagePullSecrets[1].name=second")
    assert pod["imagePullSecrets"] == [{"name": "first"}, {"name": "second"}]


def test_the_chart_takes_a_storage_class():
    # An empty name would not mean the default class, but no class.
    assert "storageClassName" not in stateful_set()["volumeClaimTemplates"][0]["spec"]
    assert stateful_set("--set", "storageClass=fast")["volumeClaimTemplates"][0]["spec"]["storageClassName"] == "fast"


def test_the_pod_has_limits_for_the_party_to_read():
    assert pod_and_container()[1]["resources"]["limits"].keys() == {"cpu", "memory"}
    _, container = pod_and_container("--set", "resources.limits.cpu=8,resources.limits.memory=1Gi")
    assert container["resources"] == {"limits": {"cpu": 8, "memory": "1Gi"}}


def test_the_pod_meets_the_restricted_standard():
    """The rules of kubernetes.io/docs/concepts/security/pod-security-standards, baseline included."""
    template = stateful_set()["template"]
    pod, container = pod_and_container()
    assert not any(pod.get(namespace) for namespace in ("hostNetwork", "hostPID", "hostIPC"))
    assert not any(port.get("hostPort") for port in container["ports"])
    assert not any("host" in handler for handler in container["readinessProbe"].values() if isinstance(handler, dict))
    assert not any("apparmor" in annotation for annotation in template["metadata"].get("annotations", {}))
    allowed_volumes = "configMap csi downwardAPI emptyDir ephemeral persistentVolumeClaim projected secret".split()
    assert {kind for volume in pod["volumes"] for kind in volume} - {"name"} <= set(allowed_volumes)
    for context in (pod["securityContext"], container["securityContext"]):
        # The standard allows a few values of these, and the chart needs none.
        assert not context.keys() & set("appArmorProfile privileged procMount seLinuxOptions sysctls".split())
        assert "windowsOptions" not in context
        assert context.get("runAsNonRoot", True) is True and context.get("runAsUser") != 0
        assert context.get("seccompProfile", {}).get("type") != "Unconfined"
    effective = pod["securityContext"] | container["securityContext"]
    assert effective["runAsNonRoot"] is True
    assert effective["seccompProfile"]["type"] in ("RuntimeDefault", "Localhost")
    assert effective["allowPrivilegeEscalation"] is False
    assert effective["capabilities"] == {"drop": ["ALL"]}


def test_the_pod_sees_a_renewed_key():
    assert not any({"subPath", "subPathExpr"} & mount.keys() for mount in pod_and_container()[1]["volumeMounts"])


def installed_dependencies(requirements, extras=()):
    """The distributions that `requirements` need, directly or not."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := distribution(requirement.name))
            yield from installed_dependencies(found.requires or [], requirement.extras)


class Image:
    """A Dockerfile's steps, run on an overlay of this machine's root that only one mount namespace sees."""

    PYTHON = "/opt/mpctensor"

    def __init__(self, namespace_holder, scratch):
        self.enter = ["nsenter", f"--target={namespace_holder}", "--mount"]
        self.scratch, self.root = scratch, f"{scratch}/root"
        self.user, self.folder, self.entry_point, self.volumes = "0:0", "/", [], []
        self.environment = {"PATH": f"{self.PYTHON}/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

    def mount(self):
        script = """mount -t tmpfs scratch "$0"; cd "$0"; mkdir upper work root
            mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work image root
            mount -t tmpfs -o mode=755 dev root/dev
            cp -a /dev/null /dev/zero /dev/random /dev/urandom root/dev
            rm -f root/etc/resolv.conf; cp /etc/resolv.conf root/etc"""
        return subprocess.run([*self.enter, "sh", "-ec", script, self.scratch], capture_output=True, text=True)

    def bind(self, source, target, options):
        place = f"{self.root}{target}"
        return f"{shlex.join(['mkdir', '-p', place])}; {shlex.join(['mount', '-Bo', options, str(source), place])}"

    def command(self, arguments, mounts=(), environment=None, user=None, folder=None, building=False):
        """Runs `arguments` as PID 1. Except when building, it has no capabilities, no network and a read-only root."""
        uid, gid = (user or self.user).split(":")
        root = shlex.quote(self.root)
        steps = [f"mount -t proc proc {root}/proc", *(self.bind(*mount) for mount in mounts)]
        namespaces = ["--mount", "--pid", "--fork", "--kill-child"]
        privileges = [f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--pdeathsig=keep"]
        if not building:
            steps += [f"mount -o remount,bind,ro {root}", "ip link set lo up"]
            namespaces += ["--net"]
            privileges += ["--no-new-privs", "--bounding-set=-all"]
        variables = [f"{name}={value}" for name, value in (self.environment | (environment or {})).items()]
        inside = ["setpriv", *privileges, "env", "-i", "-C", folder or self.folder, *variables, *arguments]
        script = "; ".join([*steps, f'exec chroot {root} "$@"'])
        return [*self.enter, "unshare", *namespaces, "sh", "-ec", script, "sh", *map(str, inside)]

    def change(self, *arguments, **options):
        return output_of(*self.command(arguments, building=True, **options))

    def imitate_base(self, name):
        """This machine's Debian and Python stand in for the base image, with only the declared dependencies added."""
        assert re.fullmatch(r"python:3\.\d+-slim", name)
        packages, python = Path("/opt/dependencies"), Path(sys.executable).resolve()
        output_of(*self.enter, "sh", "-ec", self.bind(sysconfig.get_path("purelib"), packages, "ro"))
        # This Python may lie on another file system, or in a home folder that the image's user cannot enter.
        if not (prefix := Path(sys.base_prefix).resolve()).is_relative_to("/usr"):
            output_of(*self.enter, "sh", "-ec", self.bind(prefix, prefix, "ro"))
            self.change("chmod", "o+x", *prefix.parents)
        self.change("dpkg", "--purge", "tini")
        self.change(python, "-m", "venv", "--clear", "--without-pip", self.PYTHON)
        needed = installed_dependencies(["pip", *PROJECT["dependencies"], *PROJECT["optional-dependencies"]["tables"]])
        entries = {file.parts[0] for found in {d.name: d for d in needed}.values() for file in found.files}
        links = [packages / entry for entry in entries - {"..", "__pycache__"}]
        self.change("ln", "-s", *links, sysconfig.get_path("purelib", "venv", {"base": self.PYTHON}))
        launcher = '#!/bin/sh\nexec python -m pip "$@"\n'
        self.change("sh", "-ec", 'printf %s "$1" > "$0"; chmod +x "$0"', f"{self.PYTHON}/bin/pip", launcher)

    def build(self, dockerfile):
        text = re.sub(r"^\s*#.*\n", "", dockerfile, flags=re.MULTILINE).replace("\\\n", "")
        download_settings = {k: v for k, v in os.environ.items() if re.match(r"(?i)PIP_|SSL_|\w+_proxy$", k)}
        for line in filter(None, text.splitlines()):
            instruction, rest = line.split(maxsplit=1)
            match instruction:
                case "FROM":
                    self.imitate_base(rest)
                case "RUN":
                    self.change("/bin/sh", "-c", rest, environment=download_settings)
                case "COPY":
                    *sources, target = rest.split()
                    paths = [f"/run/context/{source}{'/.' * (ROOT / source).is_dir()}" for source in sources]
                    self.change("mkdir", "-p", target, user="0:0")
                    self.change("cp", "-r", *paths, target, user="0:0", mounts=[(ROOT, "/run/context", "ro")])
                case "USER":
                    self.user = rest
                case "ENV":
                    self.environment |= dict(pair.split("=", 1) for pair in shlex.split(rest))
                case "WORKDIR":
                    self.change("mkdir", "-p", rest, user="0:0")
                    self.folder = rest
                case "VOLUME":
                    self.volumes += rest.split()
                case "ENTRYPOINT":
                    self.entry_point = json.loads(rest)
                case _:
                    pytest.fail(f"this test cannot run {instruction} yet")

    def new_volume(self, folder, target):
        """As Docker makes one: a copy of the image's folder, with its owner and mode."""
        output_of(*self.enter, "cp", "-a", f"{self.root}{target}", folder)
        return folder, target, "rw"

    def own_volumes(self, folder):
        return [self.new_volume(folder / Path(target).name, target) for target in self.volumes]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if os.geteuid() or not all(map(shutil.which, ("unshare", "nsenter", "setpriv", "ip", "apt-get"))):
        pytest.skip("the Dockerfile's steps need root, Debian's apt, util-linux and iproute2")
    if subprocess.run(["unshare", "--mount", "--pid", "--net", "--fork", "true"]).returncode:
        pytest.skip("the Dockerfile's steps need mount, PID and network namespaces")
    # The namespace, and all that was written in it, goes when the holder's input closes.
    hold = ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo ready; exec cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        image = Image(holder.pid, tmp_path_factory.mktemp("image"))
        if (mounted := image.mount()).returncode:
            pytest.skip(f"the Dockerfile's steps need an overlay of the root: {mounted.stderr}")
        image.build((DEPLOY / "Dockerfile").read_text())
        yield image


@pytest.fixture
def config(tmp_path):
    folder = tmp_path / "config"
    folder.mkdir()
    create_trial(folder, [f"127.0.0.1:{7400 + role}" for role in range(3)], ["alice"])
    return folder


@contextmanager
def started(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as container:
        try:
            yield container
        finally:
            container.kill()


def stop(container):
    """Send SIGTERM to PID 1 from outside, as an engine does, and return the exit status."""
    first = int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
    assert re.search(r"^NSpid:.*\t1$", Path(f"/proc/{first}/status").read_text(), re.MULTILINE)
    os.kill(first, signal.SIGTERM)
    return container.wait(10)


def serve_and_stop(command, state, cache, uid):
    with started(command) as container:
        line = container.stdout.readline()
        assert "party0 is listening" in line, line + container.communicate(timeout=10)[0]
        assert stop(container) == 0
    assert (state / "audit.log").stat().st_uid == (cache / "mpctensor").stat().st_uid == uid != 0


def test_the_images_user_can_write_in_its_working_folder(image, tmp_path):
    output_of(*image.command([*image.entry_point, "keygen", "party0"], image.own_volumes(tmp_path)))
    assert (tmp_path / "state/party0.key").stat().st_uid == 10001


def test_a_sigterm_during_start_up_stops_the_container(image, config, tmp_path):
    os.chown(config / "party0.key", 10001, -1)
    serve = [*image.entry_point, "serve", "party0", "--cluster=/config/cluster.toml", "--state=shares"]
    mounts = [(config, "/config", "ro"), *image.own_volumes(tmp_path)]
    # Python's list of imports fills the unread pipe, which holds the party in its start-up.
    with started(image.command(serve, mounts, {"PYTHONVERBOSE": "1"})) as container:
        assert container.stdout.readline().startswith("import ")
        assert stop(container) == 128 + signal.SIGTERM


def test_the_party_of_the_compose_file_serves(image, config, tmp_path):
    variables = os.environ | {"PARTY": "party0", "CONFIG": str(config)}
    resolved = output_of(tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", env=variables)
    service = yaml.safe_load(resolved)["services"]["party"]
    os.chown(config / "party0.key", 10001, -1)
    mounts = [
        (volume["source"], volume["target"], "ro" if volume.get("read_only") else "rw")
        if volume["type"] == "bind"
        else image.new_volume(tmp_path / volume["source"], volume["target"])
        for volume in service["volumes"]
    ]
    command = image.command([*image.entry_point, *service["command"]], mounts)
    serve_and_stop(command, tmp_path / "state/shares", tmp_path / "state/cache", 10001)


def test_the_party_of_the_chart_serves_on_a_read_only_root(image, config, tmp_path):
    pod, container = pod_and_container()
    context = pod["securityContext"] | container["securityContext"]
    assert context["readOnlyRootFilesystem"] is True
    user = f"{context['runAsUser']}:{context['runAsGroup']}"
    assert user == image.user
    # As the kubelet lays volumes out: they belong to root and to fsGroup.
    for name in ("key", "state", "tmp"):
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, 0, context["fsGroup"])
        (tmp_path / name).chmod(0o2770)
    (secret,) = (volume["secret"] for volume in pod["volumes"] if "secret" in volume)
    Path(shutil.copy(config / "party0.key", tmp_path / "key/key")).chmod(secret["defaultMode"])
    mounts = [
        (tmp_path / mount["name"], mount["mountPath"], "ro" if mount.get("readOnly") else "rw")
        for mount in container["volumeMounts"]
    ]
    output_of(*image.command(["touch", "/tmp/file", "file"], mounts, user=user))
    arguments = [argument.replace("$(LANE)", "0") for argument in container["args"]]
    command = image.command([*container.get("command", image.entry_point), *arguments], mounts, user=user)
    serve_and_stop(command, tmp_path / "state/shares", tmp_path / "state/cache", context["runAsUser"])


def test_the_party_of_the_unit_serves(image, config, tmp_path):
    """The unit's command, without systemd, where it can write only what the unit lets it."""
    unit, uid = unit_settings(), 999
    assert unit["User"] == "mpctensor" and unit["ProtectSystem"] == "strict"
    os.chown(config / "party0.key", uid, uid)
    mounts = [(config, "/etc/mpctensor", "ro")]
    for parent, setting in (("lib", "StateDirectory"), ("cache", "CacheDirectory")):
        (tmp_path / parent).mkdir(0o700)
        os.chown(tmp_path / parent, uid, uid)
        mounts.append((tmp_path / parent, f"/var/{parent}/{unit[setting]}", "rw"))
    environment = dict(pair.split("=", 1) for pair in unit["Environment"].split())
    arguments = shlex.split(unit["ExecStart"].replace("%i", "party0"))
    command = image.command(arguments, mounts, environment, f"{uid}:{uid}", "/")
    serve_and_stop(command, tmp_path / "lib/party0", tmp_path / "cache", uid)
