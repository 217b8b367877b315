"""`use: urls`: allows and denies by host, parsed as browsers and Node parse it. Nothing is looked up in DNS."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ada_url import URL
from pydantic import Field

from bus_middleware.hooks.events import ToolCall
from bus_middleware.tools.fields import FieldError, texts
from bus_middleware.tools.paths import WEB_SCHEMES, is_remote, scheme_of
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.places import alternatives
from bus_middleware.validators.refusals import RuleError, lift_by_adding, lift_by_removing, refusing, shown
from bus_middleware.validators.tools import ToolUse
from bus_middleware.worker.context import Context

MAX_URL = 65_536
MAX_URLS = 200
MAX_AUTHORITY = 1024
MAX_PROSE = 1 << 20

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_LOCAL_ENDINGS = (".localhost", ".localdomain", ".local", ".internal", ".home.arpa", ".ip6-localhost", ".ip6-loopback")
_CARRIERS_OF_IPV4 = [ipaddress.IPv6Network(each) for each in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
_AUTHORITY = re.compile(r"[^:]*+:/*+([^/?#]*+)")
_ENTRY = re.compile(r"(?:\*|(\*\.)?([^*/\\@?#:\s.][^*/\\@?#:\s]*|\[.+\]))(?::(\d{1,5})(?:-(\d{1,5}))?)?")
_AMBIGUOUS = re.compile(r"[\\\0- ]")
_URL_IN_PROSE = re.compile(r"(?i)(?<![a-z0-9+])[a-z][a-z0-9+]{0,30}+://\S+")


class Urls(Validator):
    """Hosts are written `example.com`, `*.example.com`, `localhost:3000-3099`, `10.0.0.0/8`, or `*`."""

    allow: list[str] | None = Field(None, description="The only hosts allowed; by default, every public one.")
    deny: list[str] = Field([], description="Hosts that are refused even if allowed.")
    schemes: list[str] = Field(["http", "https", "ws", "wss"], description="The only schemes allowed.")

    def handler(self, site: Site) -> Check:
        return refusing(site, _UrlCheck(self, site).inspect)


class _Target(NamedTuple):
    name: str
    address: Address | None
    port: int | None

    @classmethod
    def of(cls, url: URL) -> "_Target":
        # Schemes that the standard does not know leave the host as written.
        scheme = url.protocol[:-1]
        name = (url if scheme in _DEFAULT_PORTS else URL(f"http://{url.hostname}")).hostname.rstrip(".")
        return cls(name, _address(name), int(url.port) if url.port else _DEFAULT_PORTS.get(scheme))

    @property
    def is_private(self) -> bool:
        address = self.address
        if address is None:
            return "." not in self.name or self.name.endswith(_LOCAL_ENDINGS)
        site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
        return not address.is_global or address.is_multicast or address.is_reserved or site_local


def _address(name: str) -> Address | None:
    """The address that a parsed host is, or the IPv4 address that it carries."""
    if name.startswith("["):
        address = ipaddress.IPv6Address(name[1:-1])
        if any(address in carrier for carrier in _CARRIERS_OF_IPV4):
            return ipaddress.IPv4Address(address.packed[-4:])
        return address.sixtofour or address
    return ipaddress.IPv4Address(URL(f"http://{name}").hostname) if name.rpartition(".")[2].isdecimal() else None


class _Hosts:
    """One list of the policy. A look-up costs the same however many names it holds."""

    def __init__(self, entries: list[str]) -> None:
        self._names: dict[str, list[tuple[range | None, str]]] = defaultdict(list)
        self._networks: list[tuple[Network, range | None, str]] = []
        for entry in entries:
            try:
                for each in islice(alternatives(entry), MAX_URLS):
                    self._add(each, entry)
            except ValueError:
                examples = "example.com, *.example.com, localhost:3000, localhost:3000-3099 or 10.0.0.0/8"
                raise ValueError(f"{entry!r} is not a host (try {examples})") from None

    def _add(self, text: str, entry: str) -> None:
        with suppress(ValueError):
            self._networks.append((ipaddress.ip_network(text, strict=False), None, entry))
            return
        form = _ENTRY.fullmatch(text)
        if not form:
            raise ValueError(text)
        ports = range(int(form[3]), int(form[4] or form[3]) + 1) if form[3] else None
        if ports is not None and not ports:
            raise ValueError(text)
        target = _Target.of(URL(f"http://{form[2]}")) if form[2] else _Target("*", None, None)
        if target.address is None:
            self._names[(form[1] or "") + target.name].append((ports, entry if form[2] else "*"))
        else:
            self._networks.append((ipaddress.ip_network(target.address), ports, entry))

    def match(self, target: _Target) -> str | None:
        """The narrowest entry that covers the target. One for any public host is `*`."""
        names = [target.name]
        if target.address is None:
            names += (f"*{target.name[at:]}" for at, char in enumerate(target.name) if char == ".")
        found = [(ports, entry) for net, ports, entry in self._networks if target.address and target.address in net]
        found += (each for name in (*names, "*") for each in self._names.get(name, ()))
        return next((entry for ports, entry in found if ports is None or (target.port or 0) in ports), None)


class _UrlCheck:
    def __init__(self, options: Urls, site: Site) -> None:
        self._site = site
        allow = ["*"] if options.allow is None else options.allow
        self._allow, self._deny = _Hosts(allow), _Hosts(options.deny)
        self._schemes = [scheme.lower() for scheme in options.schemes]
        self._beside_default = ' Keep "*" there too, for public hosts.' if options.allow is None else ""
        self._advice = f"Use one of: {shown(', '.join(allow), 300)}; or ask the user." if allow else "Ask the user."

    def inspect(self, use: ToolUse, _event: ToolCall, _ctx: Context) -> None:
        urls = list(islice(_urls(use), MAX_URLS + 1))
        if len(urls) > MAX_URLS:
            raise FieldError(f"{urls[-1][0]} is past the limit of {MAX_URLS} URLs a call; split the call.")
        for field, url in urls:
            self._check(field, url)

    def _check(self, field: str, text: str) -> None:
        """A refusal names the host alone: the rest of a URL may hold a credential."""
        if text == "about:blank":
            return
        target = self._target(field, text)
        host = shown(str(target.address or target.name))
        if entry := self._deny.match(target):
            fault = f"goes to {host}, which is denied by {entry}. Use another source, or ask the user."
            raise RuleError(f"{field} {fault}", lift_by_removing("deny", entry, self._site.option("deny")))
        entry = self._allow.match(target)
        if entry in (None, "*") and target.is_private:
            fault = f"goes to {host}, a local or private host. Use a public one, or ask the user to allow this one."
            wanted = f"{target.name}:{target.port}" if target.port else target.name
            raise RuleError(f"{field} {fault}", self._allowing("private-host", wanted))
        if not entry:
            fault = f"goes to {host}, which is not an allowed host. {self._advice}"
            raise RuleError(f"{field} {fault}", self._allowing("allow", target.name))

    def _allowing(self, rule: str, entry: str) -> str:
        return lift_by_adding(rule, entry, self._site.option("allow")) + self._beside_default

    def _target(self, field: str, text: str) -> _Target:
        if len(text) > MAX_URL:
            raise FieldError(f"{field} is past the limit of {MAX_URL} characters; send a shorter URL.")
        authority = found[1] if (found := _AUTHORITY.match(text.strip())) else ""
        scheme = None
        with suppress(ValueError):
            if len(authority) <= MAX_AUTHORITY:
                url = URL(text)
                if url.protocol[:-1] not in self._schemes:
                    scheme = url.protocol[:-1]
                elif not (_AMBIGUOUS.search(authority) or "\0" in text):  # other parsers would find another host in it
                    return _Target.of(url)
        if scheme is None:
            raise FieldError(f"{field} is not a URL with a clear host; send one like https://example.com/page.")
        reason = f"{field} has the scheme {shown(scheme)}:; use {' or '.join(self._schemes)}."
        note = (
            f"Rule schemes. To lift it, set {self._site.option('schemes')} to [{', '.join([*self._schemes, scheme])}]."
        )
        raise RuleError(reason, note)


def _urls(use: ToolUse) -> Iterator[tuple[str, str]]:
    for field, url in texts(use.entry, "url", use.params):
        if url and not url.startswith("**/"):  # a browser waits for a page by a glob, and fetches nothing
            yield field, url
    yield from ((field, uri) for field, uri in texts(use.entry, "uri", use.params) if scheme_of(uri) in WEB_SCHEMES)
    for field, source in texts(use.entry, "media", use.params):
        if is_remote(source) and source[:5].lower() != "data:" and not source.startswith("media://"):
            yield field, source.strip().removeprefix("@").lstrip()
    for field, prose in texts(use.entry, "prose", use.params):
        if len(prose) > MAX_PROSE:
            raise FieldError(f"{field} is past the limit of {MAX_PROSE} characters; send a shorter one.")
        yield from ((field, found[0].rstrip(".,;:!?)>\"'`")) for found in _URL_IN_PROSE.finditer(prose))
