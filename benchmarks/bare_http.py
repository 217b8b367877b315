"""The least that an HTTP client can do, so that a server is timed and not its client."""

import asyncio


class _KeepAlive(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        if self.received.endswith((b"}", b"}\n")):
            self.reply.set_result(self.received.partition(b"\r\n\r\n")[2])
            self.received = b""


def poster(address, path, *headers):
    """Returns `post(body)`, for JSON replies. `address` is a port on loopback, or a Unix socket's path."""
    head = "\r\n".join([f"POST {path} HTTP/1.1", "Host: 127.0.0.1", *headers, "Content-Length: "]).encode()
    loop, idle = asyncio.get_running_loop(), []

    async def post(body):
        if idle:
            client = idle.pop()
        elif isinstance(address, int):
            _, client = await loop.create_connection(_KeepAlive, "127.0.0.1", address)
        else:
            _, client = await loop.create_unix_connection(_KeepAlive, address)
        client.reply = loop.create_future()
        client.transport.write(b"%b%d\r\n\r\n%b" % (head, len(body), body))
        reply = await client.reply
        idle.append(client)
        return reply

    return post
