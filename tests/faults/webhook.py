"""A load balancer between Telegram and the bots' webhooks, which loses some of their responses."""

import socket
from collections import deque
from contextlib import suppress

_LOST_RESPONSE_INTERVAL = 40


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class WebhookBalancer:
    """`ports` take turns. After a lost response, Telegram delivers the update again."""

    def __init__(self, telegram, ports, on_delivery):
        self._telegram, self._ports, self._on_delivery = telegram, deque(ports), on_delivery
        self._post, telegram.post_to_webhook = telegram.post_to_webhook, self._forward
        self.delivered_count = self.lost_response_count = 0

    def _forward(self, body, secret):
        if (status := self._post_to_any(body, secret)) != 200:
            return status
        self._on_delivery()
        self.delivered_count += 1
        if self.delivered_count % _LOST_RESPONSE_INTERVAL:
            return status
        self.lost_response_count += 1
        return 504

    def _post_to_any(self, body, secret):
        for _ in range(len(self._ports)):
            self._ports.rotate()
            self._telegram.webhook_port = self._ports[0]
            with suppress(ConnectionRefusedError):
                return self._post(body, secret)
        return 502
