"""Drives a program that takes fixture-client's commands, one JSON value a line."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from queue import Queue
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from programs import PATIENCE, built, running, serving_http

Json = dict[str, Any]


class Driver:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self._input = process.stdin
        self._numbers = count(1)
        self._lines: Queue[str] = Queue()
        self._unread: dict[int | None, list[Json]] = defaultdict(list)
        Thread(target=self._read, args=[process.stdout], daemon=True).start()
        greeting = self.next(None)
        assert "ready" in greeting, greeting
        self.version: str = greeting["ready"]

    def _read(self, output: Iterator[str]) -> None:
        for line in output:
            self._lines.put(line)
        self._lines.put("")

    def start(self, op: str, **fields: object) -> int:
        n = next(self._numbers)
        print(json.dumps({"n": n, "op": op, **fields}), file=self._input, flush=True)
        return n

    def next(self, n: int | None) -> Json:
        """Waits for the next line about command `n`."""
        while not self._unread[n]:
            text = self._lines.get(timeout=PATIENCE)
            assert text, "the client exited"
            line = json.loads(text)
            assert "fault" not in line, line
            self._unread[line.pop("n", None)].append(line)
        return self._unread[n].pop(0)

    def result(self, n: int) -> Json:
        line = self.next(n)
        assert "result" in line, line
        result: Json = line["result"]
        return result

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self.result(self.start("listTools"))["tools"]}

    def call(self, name: str, /, **arguments: object) -> Json:
        return self.result(self.start("call", name=name, arguments=arguments))

    def read(self, uri: str) -> str:
        (contents,) = self.result(self.start("read", uri=uri))["contents"]
        return str(contents["text"])

    def close(self) -> None:
        self._input.close()


def text_of(result: Json) -> str:
    assert not result.get("isError"), result
    (block,) = result["content"]
    return str(block["text"])


@contextmanager
def target(server: Sequence[str], transport: str) -> Iterator[list[str]]:
    """A client's arguments for a server that takes `--stdio` or `--http PORT`."""
    if transport == "stdio":
        yield ["--", *server, "--stdio"]
    else:
        with serving_http(server) as url:
            yield ["--url", url]


@contextmanager
def driving(command: Sequence[str]) -> Iterator[Driver]:
    with running(command, pipes=subprocess.PIPE) as process:
        driver = Driver(process)
        yield driver
        driver.close()
        assert process.wait(PATIENCE) == 0


@contextmanager
def our_client(arguments: Sequence[str]) -> Iterator[Driver]:
    """Runs fixture-client, and afterwards checks that its trace replays."""
    with TemporaryDirectory() as folder:
        trace = Path(folder, "client.jsonl")
        with driving([built("fixture-client"), "--record", str(trace), *arguments]) as driver:
            yield driver
        # An empty trace would replay too.
        assert driver.version in trace.read_text()
        subprocess.run([built("mcp-replay"), trace], check=True, timeout=PATIENCE)
