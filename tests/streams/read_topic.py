"""Prints a topic as `kcat -C -e -J` does. Debian's kcat is too old to read from tansu."""

import json
import sys
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition


def main(broker: str, topic: str) -> None:
    settings = {"group.id": "test", "enable.auto.commit": False, "check.crcs": True}
    consumer: Any = Consumer({"bootstrap.servers": broker, **settings})
    numbers = consumer.list_topics(topic, timeout=30).topics[topic].partitions
    partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
    consumer.assign(partitions)
    # tansu understates where a partition ends, so this reads until nothing more comes.
    patience = 30
    while (message := consumer.poll(patience)) is not None:
        if message.error():
            sys.exit(str(message.error()))
        patience = 5
        line = {
            "partition": message.partition(),
            "headers": [
                text
                for name, value in message.headers()
                for text in (name, value.decode())
            ],
            "key": message.key().decode(),
            "payload": message.value().decode(),
        }
        print(json.dumps(line))


if __name__ == "__main__":
    main(*sys.argv[1:])
