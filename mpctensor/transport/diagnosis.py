"""Why a connection to a party failed. gRPC gives one status for all causes."""

import socket
import ssl

from mpctensor.errors import AccessError, PartyError
from mpctensor.transport import rpc, wire_pb2
from mpctensor.transport.cluster import Cluster, Credentials
from mpctensor.transport.identity import canonical, days_left
from mpctensor.transport.streams import Reader

_PATIENCE_SECONDS = 4


def diagnose(cluster: Cluster, role: int) -> PartyError | AccessError:
    party = cluster.parties[role]
    host, _, port = party.address.rpartition(":")
    # This handshake only fetches the certificate, to compare it with the pinned one.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with (
            socket.create_connection((host.strip("[]"), int(port)), _PATIENCE_SECONDS) as plain,
            context.wrap_socket(plain) as tls,
        ):
            shown = canonical(ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True) or b"").encode())
    except (OSError, ValueError) as error:
        advice = "check that `mpctensor serve` runs there, and the address and firewall"
        return PartyError(role, f"at {party.address} is down or frozen ({error}); {advice}")
    if shown != party.certificate:
        return PartyError(
            role, f"at {party.address} shows another certificate than the cluster file's; compare the files"
        )
    if days_left(shown) < 0:
        return PartyError(role, "has an expired certificate; make a new one with `mpctensor keygen`")
    return AccessError(
        f"party{role} does not accept this certificate: it is unknown, revoked or expired; "
        "its operator can add it with `mpctensor client add`"
    )


def ask_health(
    cluster: Cluster, role: int, credentials: Credentials, check_links: bool = False
) -> wire_pb2.Health | PartyError | AccessError:
    request = wire_pb2.Status(check_links=check_links).SerializeToString()
    with rpc.open_channel(cluster, role, credentials) as channel:
        try:
            frames = channel.unary_stream(rpc.method("Status"))(
                request, timeout=_PATIENCE_SECONDS * (5 if check_links else 1)
            )
            return Reader(frames).read_message(wire_pb2.Health)
        except (rpc.grpc.RpcError, EOFError):
            return diagnose(cluster, role)
