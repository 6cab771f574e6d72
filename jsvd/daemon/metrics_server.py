"""The HTTP server of the metrics.

prometheus-client's own server starts a thread for each connection, so any user could use up our threads.
"""

import asyncio
import contextlib
import time

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from jsvd.daemon.metrics import Metrics
from jsvd.daemon.service import Service

_MAX_CONNECTIONS = 32
_SCRAPE_SECONDS = 10
_SHARE = 0.2  # of the event loop's time, for all scrapes together


async def serve_metrics(service: Service, address: str) -> asyncio.Server:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(Metrics(service))
    ProcessCollector(registry=registry)
    scrapers: list[asyncio.StreamWriter] = []
    one_at_a_time = asyncio.Lock()

    async def scrape(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        scrapers.append(writer)
        if len(scrapers) > _MAX_CONNECTIONS:
            scrapers.pop(0).transport.abort()
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_SCRAPE_SECONDS):
                found = (await reader.readuntil(b"\r\n\r\n")).startswith((b"GET /metrics", b"GET / "))
                async with one_at_a_time:
                    if writer.is_closing():  # it was closed to make room for a newer connection
                        raise EOFError
                    started = time.perf_counter()
                    body = generate_latest(registry) if found else b"The metrics are at /metrics.\n"
                    status = "200 OK" if found else "404 Not Found"
                    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                    head += f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
                    writer.write(head.encode() + body)
                    # Hold the lock long enough to keep all scrapes within their share of the time.
                    await asyncio.sleep((time.perf_counter() - started) * (1 / _SHARE - 1))
                writer.close()
                await writer.wait_closed()
        writer.transport.abort()
        if writer in scrapers:
            scrapers.remove(writer)

    host, _, port = address.rpartition(":")
    return await asyncio.start_server(scrape, host.strip("[]") or None, int(port), limit=16384)
