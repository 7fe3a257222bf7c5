"""Why a call to a party failed. For a failed connection, gRPC gives one status whatever the cause."""

import socket
import ssl
from typing import Any

from mpctensor.display import printable
from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import PARTIES, Cluster, Credentials
from mpctensor.transport.identity import canonical, date_problem
from mpctensor.transport.rpc import grpc
from mpctensor.transport.streams import Reader

_PATIENCE_SECONDS = 4
# A thorough answer includes the other parties' answers, and a look at every stored entry.
_THOROUGH_SECONDS = 120


def blamed(call: Any) -> int:
    return int(dict(call.trailing_metadata())[rpc.BLAMED])


def error_of(role: int, call: Any, cluster: Cluster) -> PartyError | AccessError:
    code, details = call.code(), printable(call.details())
    if code == grpc.StatusCode.PERMISSION_DENIED:
        return AccessError(f"party{role} refused: {details}")
    if code == grpc.StatusCode.FAILED_PRECONDITION:
        return PartyError(blamed(call), details)
    if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.INTERNAL):
        return PartyError(role, f"refused the job: {details}")
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return PartyError(role, "runs an older release; install the same one everywhere")
    return PartyError(role, f"at {cluster.parties[role].address} is down or frozen ({details})")


def name_problem(given: str, cluster: Cluster, credentials: Credentials) -> str:
    own = cluster.name_of(credentials.certificate)
    return f"knows this certificate as {given} and not {own}; compare the cluster files" * (own not in (None, given))


def _shown_certificate(address: str) -> bytes:
    host, _, port = address.rpartition(":")
    # This handshake only fetches the certificate, to compare it with the pinned one.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with (
        socket.create_connection((host.strip("[]"), int(port)), _PATIENCE_SECONDS) as plain,
        context.wrap_socket(plain) as tls,
    ):
        return canonical(ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True) or b"").encode())


def diagnose(role: int, call: Any, cluster: Cluster, credentials: Credentials) -> PartyError | AccessError:
    """For the first call on a new connection."""
    party = cluster.parties[role]
    if call.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
        return error_of(role, call, cluster)
    try:
        shown = _shown_certificate(party.address)
    except (OSError, ValueError) as error:
        advice = "check that `mpctensor serve` runs there, and the address and firewall"
        return PartyError(role, f"at {party.address} is down or frozen ({error}); {advice}")
    if shown not in party.certificate:
        return PartyError(role, f"at {party.address} shows another certificate than {party.file}; compare the files")
    if problem := date_problem(shown):
        return PartyError(role, f"has a certificate that {problem}")
    name = cluster.name_of(credentials.certificate)
    whose = f"the certificate of {name}" if name in PARTIES else "this certificate"
    if problem := date_problem(credentials.certificate):
        return AccessError(f"{whose} {problem}")
    if call.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return PartyError(role, f"at {party.address} takes connections but did not answer in time")
    remedy = f"needs the present {name}.crt" if name in PARTIES else "can add it with `mpctensor client add`"
    return AccessError(
        f"party{role} does not accept {whose}: it is unknown, revoked or replaced there, and its operator {remedy}. "
        "If that has been done, the party's log says what is wrong with its cluster file, or its clock is off."
    )


def ask_health(
    cluster: Cluster, role: int, credentials: Credentials, thorough: bool = False
) -> wire_pb2.Health | PartyError | AccessError:
    with rpc.open_channel(cluster, role, credentials) as channel:
        for wanted in (False, True)[: 1 + thorough]:
            seconds = _THOROUGH_SECONDS if wanted else _PATIENCE_SECONDS
            call = rpc.call(channel, "Status", wire_pb2.Status(thorough=wanted), seconds)
            try:
                health = Reader(call).read_message(wire_pb2.Health)
            except (grpc.RpcError, EOFError):
                return diagnose(role, call, cluster, credentials)
        return health
