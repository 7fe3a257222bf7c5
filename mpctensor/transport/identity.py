"""Keys and certificates. Each is self-signed and pinned in the cluster file, so there is no authority to steal."""

import datetime
import hashlib
import os
import re
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

_VALID_DAYS = 3650


def check_name(name: str, what: str) -> str:
    """Names go into file names and messages, so they are plain."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,62}", name):
        raise ValueError(
            f"{name!r:.80} is not a valid {what} name: use up to 63 lower-case letters, digits, '_', '.' and '-', "
            "starting with a letter or digit"
        )
    return name


def create_identity(folder: Path, name: str) -> None:
    """Write `name.key`, readable by its owner alone, and `name.crt`. Never overwrites a key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, check_name(name, "party or client"))])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=_VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    with open(folder / f"{name}.key", "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    (folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))


def canonical(pem: bytes) -> bytes:
    """One spelling of a certificate, whatever its line ends."""
    return x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.PEM)


def fingerprint(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


def is_key_of(key: bytes, certificate: bytes) -> bool:
    try:
        public = serialization.load_pem_private_key(key, None).public_key()
    except (ValueError, TypeError):
        return False
    return bool(public == x509.load_pem_x509_certificate(certificate).public_key())


def days_left(certificate: bytes) -> int:
    expiry = x509.load_pem_x509_certificate(certificate).not_valid_after_utc
    return (expiry - datetime.datetime.now(datetime.UTC)).days
