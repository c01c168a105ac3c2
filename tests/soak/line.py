"""The driver's connection to the broker. It sends and acknowledges in batches, to leave the CPU to
the workers: the tests' client waits for the broker once a job."""

import json
import time
from contextlib import suppress

import pika
from pika.exceptions import AMQPError

from harness.services import connect_broker

REPLIES = "soak.replies"
RECONNECTING_S = 300


class Line:
    def __init__(self, url: str, prefix: str) -> None:
        self._url = url
        self._queue = f"{prefix}.jobs"
        self._channel = None
        self._arrived: list[bytes] = []
        self._last_tag = 0

    def exchange(self, jobs: list[dict], wait_s: float) -> list[dict]:
        """Have the broker take the jobs for good, and return the results that have come."""
        deadline = time.monotonic() + RECONNECTING_S
        while True:
            try:
                self._commit(jobs)
                jobs = []
                # Replies gather meanwhile, and one read takes them all.
                time.sleep(wait_s)
                self._channel.connection.process_data_events()
                break
            except AMQPError:
                self.close()
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        arrived, self._arrived = self._arrived, []
        return [json.loads(body) for body in arrived]

    def close(self) -> None:
        if self._channel:
            with suppress(AMQPError):
                self._channel.connection.close()
        self._channel, self._last_tag = None, 0

    def _commit(self, jobs: list[dict]) -> None:
        if not self._channel:
            self._channel = connect_broker(self._url).channel()
            self._channel.tx_select()
            self._channel.queue_declare(REPLIES, durable=True)
            self._channel.basic_consume(REPLIES, self._on_message)
        if not jobs and not self._last_tag:
            return
        properties = pika.BasicProperties(reply_to=REPLIES, delivery_mode=2)
        for job in jobs:
            self._channel.basic_publish("", self._queue, json.dumps(job), properties)
        if self._last_tag:
            self._channel.basic_ack(self._last_tag, multiple=True)
            self._last_tag = 0
        self._channel.tx_commit()

    def _on_message(self, channel, method, properties, body: bytes) -> None:
        self._last_tag = method.delivery_tag
        if properties.type == "result":
            self._arrived.append(body)
