"""An ordinary pika client, like docs/examples/client.py, that times its jobs."""

import json
import math
import time
import uuid
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import pika

from harness.services import connect_broker

from .report import Samples
from .stage import GAP_MS, TIMEOUT_S, Stage, check

WARM_UP_JOBS = 8


class Work(NamedTuple):
    job: dict
    stdout: str | None = "1\n"
    """What it must print. None allows anything."""


class Sender:
    def __init__(self, stage: Stage) -> None:
        deployment = stage.deployment
        connection = stage.enter_context(closing(connect_broker(deployment.services.amqp_url)))
        self.results: list[dict] = []
        """Those that were last collected."""
        self._stage = stage
        self._queue = f"{deployment.prefix}.jobs"
        self._channel = connection.channel()
        self._replies = self._channel.queue_declare("", exclusive=True).method.queue
        self._channel.basic_consume(self._replies, self._on_reply, auto_ack=True)
        self._sent: dict[str, tuple[Work, float]] = {}
        self._answered: dict[str, tuple[bytes, float]] = {}

    def warm_up(self, work: Work) -> Samples:
        samples = self.apart([work] * self._stage.count(WARM_UP_JOBS, 1))
        self._stage.pause()
        return samples

    def apart(self, works: Iterable[Work], seconds=math.inf, gap_ms=GAP_MS) -> Samples:
        """Send each a moment after the last one's result, and none once `seconds` have passed."""
        return self.keep_busy(works, 1, seconds, gap_ms)

    def keep_busy(self, works: Iterable[Work], in_flight, seconds=math.inf, gap_ms=0) -> Samples:
        deadline = time.perf_counter() + seconds
        for work in works:
            if gap_ms:
                time.sleep(gap_ms / 1000)
            self.publish(work)
            self.wait(in_flight - 1)
            if time.perf_counter() > deadline:
                break
        self.wait(0)
        return self.collect()

    def paced(self, works: Iterable[Work], per_second: float) -> Samples:
        """Send on a fixed schedule, whether or not the earlier ones are answered."""
        start = time.perf_counter()
        for number, work in enumerate(works):
            while (left := start + number / per_second - time.perf_counter()) > 0:
                self._channel.connection.process_data_events(left)
            self.publish(work)
        self.wait(0)
        return self.collect()

    def publish(self, work: Work) -> None:
        name = uuid.uuid4().hex
        body = json.dumps(work.job | {"id": name})
        header = pika.BasicProperties(reply_to=self._replies, correlation_id=name, delivery_mode=2)
        self._sent[name] = work, time.perf_counter()
        self._channel.basic_publish("", self._queue, body, header)

    def wait(self, unanswered: int) -> None:
        """Return once no more than that many jobs lack a result."""
        deadline = time.perf_counter() + TIMEOUT_S
        while len(self._sent) - len(self._answered) > unanswered:
            assert time.perf_counter() < deadline, "no result came in time"
            self._channel.connection.process_data_events(1)

    def collect(self) -> Samples:
        """Check the results that have come, which is left until the timing is over."""
        sent, answered = self._sent, self._answered
        self._sent, self._answered, self.results = {}, {}, []
        for name, (body, _) in answered.items():
            self.results.append(check(json.loads(body), sent[name][0].stdout))
        return [(sent[name][1], end) for name, (_, end) in answered.items()]

    def _on_reply(self, _channel, _method, header: pika.BasicProperties, body: bytes) -> None:
        if header.correlation_id in self._sent:
            self._answered.setdefault(header.correlation_id, (body, time.perf_counter()))
