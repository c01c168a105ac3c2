"""An AMQP client that shares no code with sandq, and reconnects when the broker comes back."""

import json
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import pika
from pika.exceptions import AMQPConnectionError, AMQPError, ChannelWrongStateError

from .services import connect_broker

TIMEOUT = 90
OVERFLOW_QUEUES = tuple(f"jobs.overflow.{number}" for number in range(8))


@dataclass
class Message:
    body: bytes
    properties: pika.BasicProperties

    def json(self) -> dict:
        return json.loads(self.body)


class Client:
    """For one thread. Queues and exchanges are named without the prefix: "jobs.bulk"."""

    def __init__(self, url: str, prefix: str) -> None:
        self.reply_queue = f"replies.{uuid.uuid4().hex}"
        self.inbox: list[Message] = []
        """What has arrived and was not yet taken, streamed output included."""
        self._url = url
        self._prefix = prefix
        self._connection = None
        self._channel = None

    def send(self, job: dict | bytes, queue: str = "jobs", **properties) -> str:
        """Publish and return the correlation id. `properties` override AMQP's, such as reply_to."""
        defaults = {
            "correlation_id": uuid.uuid4().hex,
            "reply_to": self.reply_queue,
            "content_type": "application/json",
            "delivery_mode": 2,
        }
        header = pika.BasicProperties(**(defaults | properties))
        body = job if isinstance(job, bytes) else json.dumps(job).encode()
        target = f"{self._prefix}.{queue}"
        self.with_channel(lambda c: c.basic_publish("", target, body, header, mandatory=True))
        return header.correlation_id

    def broadcast(self, message: dict, exchange: str = "control") -> None:
        target = f"{self._prefix}.{exchange}"
        self.with_channel(lambda c: c.basic_publish(target, "", json.dumps(message)))

    def receive_message(self, correlation_id: str | None = None, timeout=TIMEOUT) -> Message:
        """Take the result for that id, or for any; streamed output stays in the inbox."""
        deadline = time.monotonic() + timeout
        while not (message := self._take_result(correlation_id)):
            left = deadline - time.monotonic()
            assert left > 0, f"no result for {correlation_id or 'any job'} within {timeout:.1f} s"
            self.poll(min(left, 1), patience=left)
        return message

    def receive(self, correlation_id: str | None = None, timeout=TIMEOUT) -> dict:
        return self.receive_message(correlation_id, timeout).json()

    def collect(self, correlation_ids: Iterable[str], timeout=TIMEOUT) -> list[dict]:
        """Return the results in the order of the ids; `timeout` covers them all."""
        deadline = time.monotonic() + timeout
        return [self.receive(each, deadline - time.monotonic()) for each in correlation_ids]

    def call(self, job: dict | bytes, timeout=TIMEOUT, **options) -> dict:
        return self.receive(self.send(job, **options), timeout)

    def get(self, queue: str) -> Message | None:
        """Take one message from a queue of the deployment, such as "results" or "dead"."""
        target = f"{self._prefix}.{queue}"
        method, properties, body = self.with_channel(lambda c: c.basic_get(target, auto_ack=True))
        return Message(body, properties) if method else None

    def depth(self, queue: str = "jobs") -> int:
        """The jobs in the overflow queues count as those of "jobs"."""
        return self._measure(queue).message_count + (self.overflow() if queue == "jobs" else 0)

    def overflow(self) -> int:
        return sum(map(self.depth, OVERFLOW_QUEUES))

    def consumers(self, queue: str = "jobs") -> int:
        return self._measure(queue).consumer_count

    def poll(self, seconds: float, patience: float = TIMEOUT) -> None:
        """Fill the inbox, returning once something has arrived or the time is up."""
        self.with_channel(lambda c: c.connection.process_data_events(seconds), patience)

    def with_channel(self, action: Callable, patience: float = TIMEOUT):
        """Run `action(channel)`, again on a new connection if this one is lost."""
        deadline = time.monotonic() + patience
        while True:
            try:
                return action(self._open_channel())
            except (AMQPConnectionError, ChannelWrongStateError):
                self._disconnect()
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def close(self) -> None:
        self.with_channel(lambda c: c.queue_delete(self.reply_queue))
        self._disconnect()

    def _measure(self, queue: str):
        target = f"{self._prefix}.{queue}"
        return self.with_channel(lambda c: c.queue_declare(target, True)).method

    def _open_channel(self):
        if self._channel and self._channel.is_open:
            return self._channel
        self._disconnect()
        self._connection = connect_broker(self._url)
        channel = self._connection.channel()
        channel.confirm_delivery()
        # Durable, so that a reply sent just after a restart has somewhere to go.
        channel.queue_declare(self.reply_queue, durable=True, arguments={"x-expires": 3_600_000})
        channel.basic_consume(self.reply_queue, self._on_message)
        self._channel = channel
        return channel

    def _disconnect(self) -> None:
        if self._connection:
            with suppress(AMQPError):
                self._connection.close()
        self._connection = self._channel = None

    def _on_message(self, channel, method, properties, body: bytes) -> None:
        self.inbox.append(Message(body, properties))
        channel.basic_ack(method.delivery_tag)

    def _take_result(self, correlation_id: str | None) -> Message | None:
        for index, message in enumerate(self.inbox):
            header = message.properties
            if header.type != "output" and correlation_id in (None, header.correlation_id):
                return self.inbox.pop(index)
        return None
