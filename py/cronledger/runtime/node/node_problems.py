"""The problems that keep a `serve` from its work. Each is logged once, and shown by `status`."""

import time
from collections.abc import Callable
from functools import partial

from cronledger.keys.home import Home
from cronledger.model.errors import catalog
from cronledger.runtime.node.background_writer import BackgroundWriter
from cronledger.runtime.node.node_files import node_file_text, write_node_file


class NodeProblems:
    """Holds at most one problem for each topic, as CODE or CODE:DETAIL. No method waits."""

    def __init__(self, home: Home, node: str, say: Callable[[str], None]) -> None:
        self._say = say
        self._file = BackgroundWriter(partial(write_node_file, home, node), most_waiting=1)
        self._by_topic: dict[str, str] = {}
        self._store_name: str | None = None
        self._joined_at_ms = time.time_ns() // 1_000_000

    @property
    def codes(self) -> list[str]:
        return list(self._by_topic.copy().values())

    def serve_store(self, name: str) -> None:
        self._store_name = name
        self._publish()

    def note(self, topic: str, code: str | None, sentence: str | None = None) -> None:
        """Sets the topic's problem, or clears it if the code is None."""
        before = self._by_topic.get(topic)
        if code == before:
            return
        if code:
            self._by_topic[topic] = code
            name, _, detail = code.partition(":")
            text = sentence or " ".join(catalog.say("node_problems", name, {"detail": detail}))
            self._say(f"{name}: {text}")
        else:
            del self._by_topic[topic]
            over = f"{str(before).partition(':')[0]} is over."
            self._say("The store is back." if topic == "store" else over)
        self._publish()

    def finish(self) -> None:
        self._file.finish(1)

    def _publish(self) -> None:
        self._file.send(node_file_text(self._store_name, self._joined_at_ms, self.codes))
