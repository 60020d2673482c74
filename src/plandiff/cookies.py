"""Keep the cookies that a browser would keep for one site.

`http.cookiejar` will not do, because it expires cookies by the real time, and a replayed server's
clock is at the time of its capture.
"""

from collections.abc import Iterable


class Jar:
    """A Jar holds one site's cookies. A cookie stays until a response deletes or replaces it."""

    def __init__(self) -> None:
        # Each cookie's value, by its name and its path.
        self._cookies: dict[tuple[str, str], str] = {}

    def store_cookies(self, request_path: str, headers: Iterable[tuple[str, str]]) -> None:
        """Store or delete cookies, as the `headers` of the response to `request_path` say."""
        for header_name, header in headers:
            if header_name.lower() != "set-cookie":
                continue
            (name, value), *attribute_pairs = split_cookie_header(header)
            attributes = {key.lower(): setting for key, setting in attribute_pairs}
            default_path = request_path.partition("?")[0].rpartition("/")[0] or "/"
            key = name, attributes.get("path") or default_path
            expires_at_once = attributes.get("max-age", "1").startswith(("0", "-"))
            if expires_at_once or "1970" in attributes.get("expires", ""):
                self._cookies.pop(key, None)
            else:
                self._cookies[key] = value

    def cookies_for(self, request_path: str) -> dict[str, str]:
        """Return the cookies to send with a request for `request_path`, by name."""
        requested = request_path.partition("?")[0] + "/"
        return {
            name: value
            for (name, path), value in self._cookies.items()
            if requested.startswith(path.rstrip("/") + "/")
        }


def split_cookie_header(header: str) -> list[tuple[str, str]]:
    """Split a Cookie or Set-Cookie header into a list of (name, value) pairs."""
    pairs = (pair.partition("=") for pair in header.split(";"))
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def format_cookie_header(cookies: dict[str, str]) -> str:
    """Return the value of a Cookie header that sends `cookies`."""
    return "; ".join(f"{name}={value}" for name, value in cookies.items())
