"""Certificates for mutual TLS. Dask checks no host names, so each cluster needs an authority of its own."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from distscore.core.errors import InputError
from distscore.profiles.profile import import_optional

ROLES = ("scheduler", "worker", "client")
AUTHORITY = "ca.pem"

_CLOCK_SKEW = timedelta(days=1)


def make_certificates(folder: Path, days: int) -> None:
    """Write an authority's certificate, and a certificate and a key for each role.

    The authority's key is never stored, so nobody can certify another member. To renew, make a new set.
    """
    import_optional("cryptography")
    from cryptography.hazmat.primitives.asymmetric.ec import SECP256R1, generate_private_key
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    authority = generate_private_key(SECP256R1())
    files = {AUTHORITY: _certificate("authority", authority, authority, days).public_bytes(Encoding.PEM)}
    for role in ROLES:
        key = generate_private_key(SECP256R1())
        files[f"{role}.pem"] = _certificate(role, key, authority, days).public_bytes(Encoding.PEM)
        files[f"{role}.key"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    present = [name for name in files if (folder / name).exists()]
    if present:
        raise InputError(f"{folder / present[0]} exists, and a cluster may be using it. Choose another folder.")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, content in files.items():
            with open(folder / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write certificates in {folder}: {error.strerror}.") from error


def files_of(role: str, folder: str) -> tuple[str, str, str]:
    """The authority's certificate, and the role's own certificate and key."""
    files = (f"{folder}/{AUTHORITY}", f"{folder}/{role}.pem", f"{folder}/{role}.key")
    for file in files:
        if not os.access(file, os.R_OK):
            raise InputError(f"Cannot read {file}. Make a set with: distscore cluster certificates {folder}")
    return files


def _certificate(name: str, key: Any, authority: Any, days: int) -> Any:
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    subject = x509.Name.from_rfc4514_string(f"CN=distscore {name}")
    issuer = x509.Name.from_rfc4514_string("CN=distscore authority")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + timedelta(days)
    )
    constraints = x509.BasicConstraints(ca=key is authority, path_length=None)
    return builder.add_extension(constraints, critical=True).sign(authority, SHA256())
