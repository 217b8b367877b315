"""Which strings in a tool's output are text for handlers to read, and which only give it its shape."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator
    from typing import Any

    from bus_middleware.hooks.model import Json

_BLOCK_TYPES = ("text", "image", "audio", "document", "resource", "resource_link", "base64")
_MEDIA_TYPE_KEYS = ("mimeType", "mime_type", "mediaType", "media_type")
_MEDIA_KINDS = ("application", "audio", "image", "text", "video")
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n"
_DECODED_KEYS = {"decoded_blob": "blob", "decoded_data": "data"}


def is_field_name(key: str) -> bool:
    """Any other key is data, such as an address or a token."""
    return len(key) <= 32 and key.isidentifier() and not key.isupper() and sum(map(str.isdigit, key)) <= 2


def _is_tag(key: str, value: object, tag_keys: "Collection[str]") -> bool:
    if not isinstance(value, str):
        return False
    if key in _MEDIA_TYPE_KEYS:
        return value.partition("/")[0] in _MEDIA_KINDS and " " not in value
    return key in tag_keys or (key == "type" and value in _BLOCK_TYPES)


def _is_base64(key: str, holder: "Json") -> bool:
    """`base64` is Claude Code's key for an image or a PDF. The others are MCP's and Gemini's, for any file."""
    is_file = key in _DECODED_KEYS.values() and any(each in holder for each in (*_MEDIA_TYPE_KEYS, "uri"))
    if not (is_file or key == "base64") or not isinstance(value := holder[key], str):
        return False
    return value.isascii() and not value.encode().translate(None, _BASE64)


def texts_in(value: "Any", tag_keys: "Collection[str]" = (), *, keys: bool = True) -> "Iterator[str]":
    """Each string but the tags, the field names and binary data. `tag_keys` hold words that the host has chosen."""
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, tag_keys, keys=keys)
    elif isinstance(value, dict):
        for key, item in value.items():
            if keys and key and not is_field_name(key):
                yield key
            if not _is_tag(key, item, tag_keys) and not _is_base64(key, value):
                yield from texts_in(item, tag_keys, keys=keys)


def binary_data_in(value: "Any") -> "Iterator[str]":
    if isinstance(value, list):
        for item in value:
            yield from binary_data_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from [item] if _is_base64(key, value) else binary_data_in(item)


def replaced(value: "Any", became: "dict[str, str]", tag_keys: "Collection[str]" = ()) -> "Any":
    """A copy with new strings for old ones. An entry whose key became empty is dropped."""
    if isinstance(value, str):
        return became.get(value, value)
    if isinstance(value, list):
        return [replaced(item, became, tag_keys) for item in value]
    if not isinstance(value, dict):
        return value
    copy: Json = {}
    for index, (key, item) in enumerate(value.items()):
        name = key if is_field_name(key) else became.get(key, key)
        if name == key or name:
            name = f"{name} {index}" if name != key and (name in copy or name in value) else name
            copy[name] = item if _is_tag(key, item, tag_keys) else replaced(item, became, tag_keys)
    return copy


class Base64Texts:
    """Text files that a tool gives in base64. Handlers get `blob` as `decoded_blob`, and `data` as `decoded_data`."""

    def __init__(self) -> None:
        self._originals: dict[str, str] = {}

    def decoded(self, value: "Any") -> "Any":
        return _map_entries(value, self._decode)

    def encoded(self, value: "Any") -> "Any":
        return _map_entries(value, self._encode) if self._originals else value

    def _decode(self, key: str, holder: "Json") -> "tuple[str, Any] | None":
        if key not in _DECODED_KEYS.values() or not _is_base64(key, holder):
            return None
        from binascii import a2b_base64

        try:
            data = a2b_base64(holder[key] + "==")
        except ValueError:
            return None
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = data.decode("utf-16" if is_wide else "utf-8", "replace") if is_wide or b"\0" not in data else "\0"
        if "\0" in text or text.count("\ufffd") * 4 >= len(text):
            return None
        self._originals[text] = holder[key]
        return f"decoded_{key}", text

    def _encode(self, key: str, holder: "Json") -> "tuple[str, Any] | None":
        if key not in _DECODED_KEYS or not isinstance(text := holder[key], str):
            return None
        from binascii import b2a_base64

        data = self._originals.get(text) or b2a_base64(text.encode(errors="replace"), newline=False).decode()
        return _DECODED_KEYS[key], data


def _map_entries(value: "Any", change: "Callable[[str, Json], tuple[str, Any] | None]") -> "Any":
    if isinstance(value, list):
        return [_map_entries(item, change) for item in value]
    if isinstance(value, dict):
        return dict([change(key, value) or (key, _map_entries(item, change)) for key, item in value.items()])
    return value
