"""Injects queued faults into the fake servers' responses and records which request types the bot sends."""

import threading
import time
from collections import Counter, defaultdict, deque
from functools import partial

from tests.fakes.loopback import DISCONNECT, HANG
from tests.faults.catalogue import SERVICE_FAULTS

TRIGGER_REQUEST_TYPES = ("getUpdates", "embedding", "planning", "reranking", "writing", "sendMessage")


class FaultInjector:
    """Keeps one fault queue per request type, so that frequent types do not consume all the faults."""

    def __init__(self, telegram, openai, cohere, hang_seconds):
        self.injected_counts = Counter()
        self._hang_seconds = hang_seconds
        self._lock = threading.Lock()
        self.set_faults({})
        telegram.inject_fault = lambda method: self._take_fault("Telegram", method, None)
        openai.inject_fault = lambda request: self._take_fault("OpenAI", _classify_request(request), request)
        cohere.inject_fault = partial(self._take_fault, "Cohere", "reranking")

    def set_faults(self, faults):
        """Replace all queues. `faults` maps a service to the fault names for its next requests of each type."""
        with self._lock:
            self._queues = {service: defaultdict(partial(deque, faults.get(service, ()))) for service in SERVICE_FAULTS}
            self.seen_request_types = set()

    def record_webhook_delivery(self):
        """Record a webhook delivery as a getUpdates request, so that it can trigger a fault."""
        self.seen_request_types.add("getUpdates")

    def _take_fault(self, service, request_type, request):
        """Consume and return the next fault for `service` and `request_type`, or None if the queue is empty."""
        with self._lock:
            self.seen_request_types.add(request_type)
            queue = self._queues[service][request_type]
            if not queue:
                return None
            name = queue.popleft()
            self.injected_counts[f"{service}: {name}"] += 1
        fault = SERVICE_FAULTS[service][name]
        if fault is HANG:
            time.sleep(self._hang_seconds)
            return DISCONNECT
        return fault(request) if callable(fault) else fault


def _classify_request(request):
    """Return the request type of an OpenAI `request`."""
    if "input" in request.body:
        return "embedding" if len(request.body["input"]) > 1 else "embedding one"
    if "response_format" in request.body:
        return "planning"
    return "streaming" if request.body.get("stream") else "writing"
