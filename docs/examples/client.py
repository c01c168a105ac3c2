"""usage: python3 client.py LANGUAGE CODE"""

import json
import os
import sys
import uuid

import pika

queue = os.environ.get("SANDQ_QUEUE_PREFIX", "sandq") + ".jobs"
job = {"id": str(uuid.uuid4()), "language": sys.argv[1], "code": sys.argv[2]}

with pika.BlockingConnection(pika.URLParameters(os.environ["SANDQ_AMQP_URL"])) as connection:
    channel = connection.channel()
    channel.queue_declare(queue, passive=True)
    replies = channel.queue_declare("", exclusive=True).method.queue
    properties = pika.BasicProperties(reply_to=replies, correlation_id=job["id"], delivery_mode=2)
    channel.basic_publish("", queue, json.dumps(job), properties)
    _, _, body = next(channel.consume(replies, auto_ack=True))

result = json.loads(body)
sys.stdout.write(result["stdout"])
sys.stderr.write(result["stderr"])
if "error" in result:
    print(result["error"]["message"], file=sys.stderr)
sys.exit(125 if result["exit_code"] is None else result["exit_code"])
