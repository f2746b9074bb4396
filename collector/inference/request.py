"""One attempt at one chat request."""

import resource
import socket
from contextlib import suppress
from functools import cache

import aiohttp
from yarl import URL

from collector.errors import Transient
from collector.inference.wire import parse_error, parse_reply
from collector.records import Reply

_KEEP_ALIVE_S = 3.0  # Servers close an idle connection after 5 s, and a request sent just then is lost.
_SPARE_FILES = 128
_parsed_url = cache(URL)


def open_session() -> aiohttp.ClientSession:
    """A session with no limit on connections and none on a reply's time: the fleet decides both."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S, socket_factory=_new_socket),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=2**20,
    )


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Keep-alive packets stop a router from forgetting a silent connection, and reveal a vanished host."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPIDLE", 0x10), 60)  # 0x10 on macOS.
    return sock


def allow_connections() -> int:
    """Raise the open-file limit as far as we may, and say how many connections fit under it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (10_240, 2**17):  # macOS may refuse more than the first, whatever its hard limit says.
        with suppress(OSError, ValueError):
            wanted = max(soft, wanted if hard == resource.RLIM_INFINITY else min(wanted, hard))
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(soft - _SPARE_FILES, soft // 4)


def headers_for(key: str | None) -> dict[str, str]:
    return {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}


def hide_key(text: str, key: str | None) -> str:
    """Some servers quote the key in their errors."""
    return text.replace(key, "***") if key else text


async def ask(session: aiohttp.ClientSession, chat_url: str, headers: dict[str, str], body: bytes) -> Reply:
    """Raises a RequestError. Cancelling closes the connection, which makes the server stop generating."""
    try:
        async with session.post(
            _parsed_url(chat_url), data=body, headers=headers, allow_redirects=False
        ) as response:
            data = await response.read()
    except (aiohttp.ClientError, OSError) as error:
        # Not the error's repr, which can hold the request's headers.
        raise Transient(f"{type(error).__name__}: {error}") from None
    if response.status != 200:
        raise parse_error(response.status, response.headers, data)
    return parse_reply(data)
