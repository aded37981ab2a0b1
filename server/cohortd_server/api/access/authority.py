"""A small certificate authority, for deployments that have none."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from cohortd.errors import InvalidRequest

_AUTHORITY_DAYS = 3_650
_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True, repr=False)
class Identity:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def from_pem(cls, certificate: bytes, key: bytes) -> Self:
        loaded = serialization.load_pem_private_key(key, None)
        if not isinstance(loaded, ec.EllipticCurvePrivateKey):
            raise ValueError("the key is not an elliptic-curve key")
        return cls(x509.load_pem_x509_certificate(certificate), loaded)

    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )


def new_authority() -> Identity:
    """Its name is unique, so that an old and a new one can be trusted side by side."""
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    name = f"cohortd authority {x509.random_serial_number() % 2**32:08x}"
    return _signed(name, None, _AUTHORITY_DAYS, x509.BasicConstraints(True, 0), signs_certificates)


def issue(authority: Identity, name: str, hosts: Sequence[str], days: int) -> Identity:
    """A server's identity for these hosts. With none, a client's, which cannot pose as a server."""
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    extensions: list[x509.ExtensionType] = [x509.BasicConstraints(False, None)]
    if hosts:
        uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        extensions.append(x509.SubjectAlternativeName(map(_alternative_name, hosts)))
    return _signed(name, authority, days, *extensions, x509.ExtendedKeyUsage(uses))


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not host or not host.isascii() or set(host) & set(":/, "):
            raise InvalidRequest(
                f"--host is {host!r}: give one DNS name or IP address, with no port"
            ) from None
        return x509.DNSName(host)


def _signed(name: str, issuer: Identity | None, days: int, *extensions: x509.ExtensionType) -> Identity:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    common_name = name.encode()[:64].decode(errors="ignore")
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    signer = issuer.key if issuer else key
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=now + timedelta(days=days),
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return Identity(builder.sign(signer, hashes.SHA256()), key)
