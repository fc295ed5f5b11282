"""The Wyoming service: its socket, its announcement on the network, and its end."""

import asyncio
import ipaddress
import logging
import re
import signal
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeheads.errors import InputError, needs_extra
from wakeheads.stream.detector import Detector
from wakeheads.stream.saved_audio import SaveFolder
from wakeheads.stream.wyoming_protocol import Connection, model_names

log = logging.getLogger(__name__)

THREADS = 64  # Started as needed. With more than there are cores, a short job never queues behind long ones.

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class TcpAddress(NamedTuple):
    host: str
    port: int


def parse_uri(uri: str) -> TcpAddress | Path:
    if (tcp := re.fullmatch(r"tcp://\[?(.+?)]?:(\d{1,5})", uri)) and 0 < int(tcp[2]) < 2**16:
        return TcpAddress(tcp[1], int(tcp[2]))
    if unix := re.fullmatch(r"unix://(.+)", uri):
        return Path(unix[1])
    raise InputError(f"--uri {uri}: is not an address; examples are tcp://127.0.0.1:10400 and unix:///run/wake.sock")


def check_announceable(address: TcpAddress | Path) -> TcpAddress:
    with suppress(ValueError):
        if isinstance(address, TcpAddress) and not ipaddress.IPv4Address(address.host).is_loopback:
            return address
    raise InputError("--zeroconf needs an IPv4 address that other machines can reach; pass --uri tcp://0.0.0.0:10400")


async def announce(address: TcpAddress) -> object:
    """Tells the local network, for as long as the result lives. Home Assistant knows a server by this name."""
    with needs_extra("serve"):
        from wyoming.zeroconf import HomeAssistantZeroconf
        from zeroconf import NonUniqueNameException

    name = f"wakeheads-{socket.gethostname().partition('.')[0][:40]}-{address.port}"
    host = None if ipaddress.IPv4Address(address.host).is_unspecified else address.host
    try:
        announcer = HomeAssistantZeroconf(address.port, name, host)
        await announcer.register_server()
    except OSError as error:
        raise InputError(f"--zeroconf found no network ({error}); give this machine's own address in --uri") from None
    except NonUniqueNameException:
        raise InputError(f"another machine has announced {name}; choose another port in --uri") from None
    log.info("announced as %s", name)
    return announcer


async def _listen(address: TcpAddress | Path, handler: Handler) -> asyncio.Server:
    if isinstance(address, TcpAddress):
        return await asyncio.start_server(handler, address.host, address.port)
    if address.is_socket():  # asyncio would replace it, even under a running server.
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(address)) == 0:
                raise InputError(f"{address}: another server is listening there; stop it, or choose another --uri")
    elif address.exists():
        raise InputError(f"{address}: exists and is not a socket; choose another --uri")
    return await asyncio.start_unix_server(handler, address)


def serve(detector: Detector, uri: str, folder: SaveFolder | None = None, zeroconf: bool = False) -> None:
    """Runs until interrupted or terminated."""
    address = parse_uri(uri)
    announced = check_announceable(address) if zeroconf else None

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.CancelledError):  # At the end, asyncio would print a traceback for each client.
            await Connection(detector, folder, reader, writer).run()

    async def run() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(THREADS))
        # A handler that raises can strike inside the loop's own bookkeeping, and then it never ends.
        with suppress(NotImplementedError):  # Windows ends a process without asking it.
            loop.add_signal_handler(signal.SIGTERM, stop.set)
        server = await _listen(address, converse)
        try:
            _announcer = await announce(announced) if announced else None
            log.info("serving %s on %s", ", ".join(model_names(detector)), uri)
            await stop.wait()
        finally:
            server.close()
            if isinstance(address, Path):
                address.unlink(missing_ok=True)

    asyncio.run(run())
