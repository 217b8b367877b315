"""The certificates in a roles folder: which there are, and when each is made again.

The authority's key lies outside the folder, since the folder is copied to machines and mounted in containers. An
authority is never replaced unless its certificate is deleted: every client would stop trusting the servers.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from bus_middleware.errors import BusError
from bus_middleware.runtime.home import write_private
from bus_middleware.transport.certificates import CertifiedKey, make_authority, make_server, names_in
from bus_middleware.transport.roles import AUTHORITY_FILE, NODE_FILE, PROXY_FILE

RENEW_WITHIN = timedelta(days=365)
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_HOST_NAME = re.compile(r"(\*\.)?[\w-]{1,63}(\.[\w-]{1,63})*", re.ASCII)
_SERVER_FILES = {NODE_FILE: True, PROXY_FILE: False}
"""Whether each may also prove a client, as a node must when it opens a route."""


def write_certificates(folder: Path, key_file: Path, more_names: Iterable[str]) -> dict[str, datetime]:
    """Makes each certificate that is missing, lacks a name or ends soon. Returns when each ends, by its file's name.

    A server's key and certificate share a file, so that no reader sees a new one of them with the old other.
    """
    names = _LOOPBACK | set(map(_normal_name, more_names))
    held = {name: _read_certificate(folder / name) for name in _SERVER_FILES if (folder / name).exists()}
    names = names.union(*map(names_in, held.values()))
    if not (folder / AUTHORITY_FILE).exists():
        _write_authority(folder, key_file)
    authority = _read_certificate(folder / AUTHORITY_FILE)
    if authority.not_valid_after_utc < datetime.now(UTC):
        raise BusError(f"{folder / AUTHORITY_FILE} has expired; {_how_to_replace(folder, key_file)}")

    for name, also_client in _SERVER_FILES.items():
        if name not in held or _is_stale(held[name], authority, names):
            signer = CertifiedKey(authority, _read_key(folder, key_file, authority))
            server = make_server(signer, f"busmw {Path(name).stem}", names, also_client=also_client)
            write_private(folder / name, server.certificate_pem() + server.key_pem())
            held[name] = server.certificate
    return {name: each.not_valid_after_utc for name, each in (held | {AUTHORITY_FILE: authority}).items()}


def _is_stale(certificate: x509.Certificate, authority: x509.Certificate, names: set[str]) -> bool:
    return (
        certificate.issuer != authority.subject
        or names_in(certificate) != names
        or certificate.not_valid_after_utc < datetime.now(UTC) + RENEW_WITHIN
    )


def _normal_name(name: str) -> str:
    with suppress(ValueError):
        return str(ip_address(name))
    if not _HOST_NAME.fullmatch(name):
        raise BusError(f"the name {name!r:.80} must be a host name in ASCII or an IP address, with no port or scheme")
    return name.lower()


def _write_authority(folder: Path, key_file: Path) -> None:
    if key_file.resolve().is_relative_to(folder.resolve()):
        raise BusError(f"--authority-key must lie outside {folder}, which is copied to other machines")
    if key_file.exists():
        raise BusError(
            f"{key_file} exists, but {folder / AUTHORITY_FILE} does not; "
            "put that certificate back, or delete the key to make a new authority"
        )
    authority = make_authority()
    try:
        write_private(key_file, authority.key_pem())
    except OSError as error:
        raise BusError(f"cannot write {key_file} ({error.strerror}); name another place with --authority-key") from None
    write_private(folder / AUTHORITY_FILE, authority.certificate_pem()).chmod(0o644)


def _read_certificate(path: Path) -> x509.Certificate:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        if path.name in _SERVER_FILES:
            names_in(certificate)
    except (ValueError, x509.ExtensionNotFound):
        raise BusError(f"{path} is not a certificate from `busmw roles`; put it back, or delete it") from None
    return certificate


def _read_key(folder: Path, key_file: Path, authority: x509.Certificate) -> ec.EllipticCurvePrivateKey:
    with suppress(OSError, ValueError, TypeError):
        key = load_pem_private_key(key_file.read_bytes(), password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == authority.public_key():
            return key
    raise BusError(
        f"the users are written, but a certificate is due and {key_file} does not hold the authority's key; "
        f"name its file with --authority-key. If it is lost, {_how_to_replace(folder, key_file)}"
    )


def _how_to_replace(folder: Path, key_file: Path) -> str:
    return f"delete {folder / AUTHORITY_FILE} and {key_file}, run this again, and give every client the new authority"
