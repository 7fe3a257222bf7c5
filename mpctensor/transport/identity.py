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


def create_identity(folder: Path, name: str, suffix: str = "") -> None:
    """Write `name.key`, readable by its owner alone, and `name.crt`. Never overwrites a key."""
    key = ec.generate_private_key(ec.SECP256R1())
    # TLS finds a trusted certificate by its subject, so no two may have the same.
    parts = {NameOID.COMMON_NAME: check_name(name, "party or client"), NameOID.SERIAL_NUMBER: os.urandom(8).hex()}
    subject = x509.Name([x509.NameAttribute(*part) for part in parts.items()])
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
    with open(folder / f"{name}{suffix}.key", "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    (folder / f"{name}{suffix}.crt").write_bytes(certificate.public_bytes(pem))


def canonical(pem: bytes) -> bytes:
    """One spelling of a certificate, whatever its line ends."""
    return x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.PEM)


def certificates_in(pem: bytes) -> list[bytes]:
    return [each.public_bytes(serialization.Encoding.PEM) for each in x509.load_pem_x509_certificates(pem)]


def subject_of(certificate: bytes) -> str:
    return x509.load_pem_x509_certificate(certificate).subject.rfc4514_string()


def fingerprint(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


def is_key_of(key: bytes, certificate: bytes) -> bool:
    try:
        public = serialization.load_pem_private_key(key, None).public_key()
    except (ValueError, TypeError):
        return False
    return bool(public == x509.load_pem_x509_certificate(certificate).public_key())


def expiry(certificate: bytes) -> datetime.datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def date_problem(certificate: bytes, days_ahead: int = 0) -> str:
    """Why it is not valid now, or will not be in so many days."""
    start, end = x509.load_pem_x509_certificate(certificate).not_valid_before_utc, expiry(certificate)
    now = datetime.datetime.now(datetime.UTC)
    if now < start:
        return f"is not yet valid: it starts on {start:%Y-%m-%d at %H:%M} UTC; check the clocks of all hosts"
    if now + datetime.timedelta(days=days_ahead) > end:
        verb = "expired" if now > end else "expires"
        return f"{verb} on {end:%Y-%m-%d}; its owner can make a new one with `mpctensor keygen NAME --renew`"
    return ""
