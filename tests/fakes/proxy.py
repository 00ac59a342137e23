"""An HTTP proxy on loopback that terminates each tunnel's TLS and forwards it to one plaintext loopback port."""

import asyncio
import ssl
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import trustme


async def copy_stream(reader, writer, transcript):
    """Copy `reader` to `writer` until EOF, appending each chunk to `transcript`; then close `writer`."""
    with suppress(OSError):
        while data := await reader.read(2**16):
            transcript.append(data)
            writer.write(data)
    writer.close()


@contextmanager
def serve_proxy(upstream_port, ca_path):
    """Write the CA certificate to `ca_path`; yield the `address`, CONNECT `requests` and client `transcript`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_path)
    proxy, is_listening = SimpleNamespace(requests=[], transcript=[]), threading.Event()

    async def handle_connection(reader, writer):
        proxy.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await writer.start_tls(context)
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", upstream_port)
        await asyncio.gather(
            copy_stream(reader, upstream_writer, proxy.transcript), copy_stream(upstream_reader, writer, [])
        )

    async def serve_until_stopped():
        server = await asyncio.start_server(handle_connection, "127.0.0.1", 0)
        proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        proxy.loop, proxy.stopped = asyncio.get_running_loop(), asyncio.Event()
        is_listening.set()
        await proxy.stopped.wait()
        server.close()

    (thread := threading.Thread(target=lambda: asyncio.run(serve_until_stopped()), daemon=True)).start()
    is_listening.wait()
    try:
        yield proxy
    finally:
        proxy.loop.call_soon_threadsafe(proxy.stopped.set)
        thread.join()
