"""The gRPC settings that both ends share."""

import os

# gRPC logs each failed handshake and fork to stderr. The errors that matter reach the caller.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc

from mpctensor.transport.cluster import PARTIES, Cluster, Credentials

VERSION = 3
SERVICE = "mpctensor.Party"
FRAME_BYTES = 1 << 20
# The trailing metadata key under which a party names the one that is at fault.
BLAMED = "blamed-party"

# Pings are answered below Python, so a busy party never misses one, and a frozen one does within 15 s.
OPTIONS = [
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_receive_message_length", FRAME_BYTES + 1024),
    ("grpc.http2.lookahead_bytes", 8 * FRAME_BYTES),
    ("grpc.http2.max_frame_size", 2 * FRAME_BYTES),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),
]


def open_channel(cluster: Cluster, role: int, credentials: Credentials) -> grpc.Channel:
    """A new connection that accepts only this party's own certificate."""
    party = cluster.parties[role]
    options = [
        *OPTIONS,
        ("grpc.ssl_target_name_override", PARTIES[role]),
        ("grpc.use_local_subchannel_pool", 1),
        # This one is the time allowed for a connection attempt, despite its name.
        ("grpc.min_reconnect_backoff_ms", 12_000),
        # The thread that wants a frame polls for it, which spares each round a hand-over.
        ("SingleThreadedUnaryStream", 1),
    ]
    tls = grpc.ssl_channel_credentials(party.certificate, credentials.key, credentials.certificate)
    return grpc.secure_channel(party.address, tls, options)


def method(name: str) -> str:
    return f"/{SERVICE}/{name}"
