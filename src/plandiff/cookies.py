"""The cookies that a browser would keep for one site.

`http.cookiejar` will not do, because it expires cookies by the real time, and a replayed server's
clock is at the time of its capture.
"""

from collections.abc import Iterable


class Jar:
    def __init__(self) -> None:
        # Each cookie's value, by its name and its path.
        self._cookies: dict[tuple[str, str], str] = {}

    def keep(self, request_path: str, headers: Iterable[tuple[str, str]]) -> None:
        """Apply the Set-Cookie headers of the response to a request for `request_path`."""
        for header in (value for name, value in headers if name.lower() == "set-cookie"):
            (name, value), *rest = crumbs_of(header)
            attributes = {key.lower(): setting for key, setting in rest}
            folder = request_path.partition("?")[0].rpartition("/")[0]
            key = name, attributes.get("path") or folder or "/"
            has_no_age = attributes.get("max-age", "1").startswith(("0", "-"))
            if has_no_age or "1970" in attributes.get("expires", ""):
                self._cookies.pop(key, None)
            else:
                self._cookies[key] = value

    def cookies_for(self, request_path: str) -> dict[str, str]:
        requested = request_path.partition("?")[0] + "/"
        return {
            name: value
            for (name, path), value in self._cookies.items()
            if requested.startswith(path.rstrip("/") + "/")
        }


def crumbs_of(header: str) -> list[tuple[str, str]]:
    """Split a Cookie or Set-Cookie header into its names and values."""
    pairs = (crumb.partition("=") for crumb in header.split(";"))
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def header_of(cookies: dict[str, str]) -> str:
    return "; ".join(f"{name}={value}" for name, value in cookies.items())
