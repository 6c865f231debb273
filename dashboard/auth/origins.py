"""Telling our own pages' requests from those that other sites make through the same browser."""

from urllib.parse import urlsplit

from tornado.httputil import HTTPServerRequest


def from_other_origin(request: HTTPServerRequest, public_host: str = "") -> bool:
    """Whether a page of another origin made this request, other than by a link to us.

    The page's origin is compared with the host that the browser asked for, so a tunnel or
    proxy on any port works unannounced. Pages cannot set any of the headers read here.
    """
    headers = request.headers
    if request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document":
        return False
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    if "Origin" not in headers:
        return False
    forwarded = headers.get("X-Forwarded-Host", "").partition(",")[0].strip()
    ours = {host.lower() for host in (request.host, forwarded, public_host) if host}
    try:
        origin = urlsplit(headers["Origin"].lower())
    except ValueError:
        return True
    # nginx's `$host` drops the port. A websocket also needs a signed session from our own page.
    return not ours & {origin.netloc, origin.hostname}
