"""One post to an incoming webhook, in the form that Slack and Mattermost both take."""

import json
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, Request, build_opener

POST_S = 5


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one with a GET, and the post would be lost without an error."""

    def redirect_request(self, *_: object) -> None:
        return None


def post(url: str, text: str) -> str | None:
    """What went wrong, in words that never quote the address, which is a secret."""
    body = json.dumps({"text": text, "unfurl_links": False, "unfurl_media": False}).encode()
    try:
        build_opener(_NoRedirects).open(
            Request(url, body, {"Content-Type": "application/json"}), timeout=POST_S
        ).close()
    except HTTPError as error:
        error.close()
        return f"answers {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        return f"cannot be reached ({getattr(cause, 'strerror', None) or type(cause).__name__})"
    return None
