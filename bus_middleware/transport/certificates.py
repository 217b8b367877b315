"""Makes X.509 certificates: a private authority's, and those that it signs for servers."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from secrets import token_hex

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFE = timedelta(days=3650)
SERVER_LIFE = timedelta(days=820)  # macOS turns down a server's certificate that is valid for more than 825 days
_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True)
class CertifiedKey:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    def key_pem(self) -> str:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()


def make_authority() -> CertifiedKey:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _subject(f"busmw authority {token_hex(4)}")  # unique, so that one file can hold several
    certificate = (
        _draft(subject, key, datetime.now(UTC) + AUTHORITY_LIFE, is_authority=True)
        .issuer_name(subject)
        .sign(key, hashes.SHA256())
    )
    return CertifiedKey(certificate, key)


def make_server(authority: CertifiedKey, title: str, names: set[str], *, also_client: bool) -> CertifiedKey:
    key = ec.generate_private_key(ec.SECP256R1())
    end = min(datetime.now(UTC) + SERVER_LIFE, authority.certificate.not_valid_after_utc)
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, *([ExtendedKeyUsageOID.CLIENT_AUTH] if also_client else [])]
    certificate = (
        _draft(_subject(title), key, end, is_authority=False)
        .issuer_name(authority.certificate.subject)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, sorted(names))), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(authority.key, hashes.SHA256())
    )
    return CertifiedKey(certificate, key)


def names_in(certificate: x509.Certificate) -> set[str]:
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return {str(name.value) for name in names}


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, end: datetime, *, is_authority: bool
) -> x509.CertificateBuilder:
    """Python 3.13 and later turn down an authority that lacks any of these extensions."""
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
        .not_valid_after(end)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(title: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)
