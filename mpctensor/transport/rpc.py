"""The gRPC settings that both ends share."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# gRPC logs each failed handshake and fork to stderr. The errors that matter reach the caller.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc
from google.protobuf.message import Message

from mpctensor.transport import wire_pb2
from mpctensor.transport.cluster import PARTIES, Cluster, Credentials

VERSION = 3
SERVICE = "mpctensor.Party"
FRAME_BYTES = 1 << 20
# The trailing metadata key under which a party names the one that is at fault.
BLAMED = "blamed-party"
# How long a connection that carries data or a session may be silent. Its pings queue behind that data.
PATIENCE_MINUTES = 10

_OPTIONS = [
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_receive_message_length", FRAME_BYTES + 1024),
    ("grpc.http2.lookahead_bytes", 8 * FRAME_BYTES),
    ("grpc.http2.max_frame_size", 2 * FRAME_BYTES),
    ("grpc.server_handshake_timeout_ms", 12_000),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),
]
_user: int | None = None


def options(ping_every_ms: int = 30_000, answer_within_ms: int = PATIENCE_MINUTES * 60_000) -> list[tuple[str, Any]]:
    timeouts = [(name, answer_within_ms) for name in ("grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms")]
    return [*_OPTIONS, ("grpc.keepalive_time_ms", ping_every_ms), *timeouts]


def is_forked() -> bool:
    """gRPC's threads do not survive a fork, and its sockets are then the parent's too."""
    return _user not in (None, os.getpid())


def check_process() -> None:
    if is_forked():
        raise RuntimeError(
            "this process was forked from one that had connected to parties, and gRPC cannot work in it. Connect only "
            'after the fork, in each worker, or start workers with multiprocessing.get_context("spawn")'
        )


def open_channel(
    cluster: Cluster, role: int, credentials: Credentials, settings: list[tuple[str, Any]] | None = None
) -> grpc.Channel:
    """A new connection that accepts only this party's own certificate."""
    global _user
    check_process()
    party, _user = cluster.parties[role], os.getpid()
    own = [
        ("grpc.ssl_target_name_override", PARTIES[role]),
        ("grpc.use_local_subchannel_pool", 1),
        # This one is the time allowed for a connection attempt, despite its name.
        ("grpc.min_reconnect_backoff_ms", 12_000),
    ]
    tls = grpc.ssl_channel_credentials(party.certificate, credentials.key, credentials.certificate)
    target = f"unix-abstract:{party.local_socket}" if party.local_socket else party.address
    return grpc.secure_channel(target, tls, [*(settings or options()), *own])


def method(name: str) -> str:
    return f"/{SERVICE}/{name}"


def call(channel: grpc.Channel, name: str, request: Message, timeout: float | None = None) -> Any:
    return channel.unary_stream(method(name))(request.SerializeToString(), timeout=timeout)


class PolledCall:
    """A call on its own connection, whose reader polls for frames. That spares each a hand-over between threads."""

    def __init__(self, cluster: Cluster, role: int, credentials: Credentials, name: str, request: Message) -> None:
        self._channel = open_channel(cluster, role, credentials, [*options(), ("SingleThreadedUnaryStream", 1)])
        self.frames = call(self._channel, name, request)

    def interrupt(self) -> None:
        """From any thread. Cancelling the call instead would leave it unable to reach its end."""
        self._channel.close()

    def close(self) -> None:
        """From the reader's thread. gRPC frees such a call, and its socket, only once it has been read to its end."""
        self.interrupt()
        with suppress(grpc.RpcError):
            deque(self.frames, 0)


class Watch:
    """A connection that carries only pings, so that a frozen party is noticed within 15 s and a congested one is not.

    They are answered below Python, so a busy party never misses one.
    """

    def __init__(self, cluster: Cluster, role: int, credentials: Credentials) -> None:
        self._channel = open_channel(cluster, role, credentials, options(4000, 10_000))
        self.call = call(self._channel, "Watch", wire_pb2.Attach(version=VERSION))

    def on_end(self, action: Callable[[], object]) -> None:
        self.call.add_done_callback(lambda _: action())

    def close(self) -> None:
        self._channel.close()
