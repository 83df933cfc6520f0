"""Churns calls, listens and sessions at a steady, light pace, and watches the server's memory."""

import contextlib
import heapq
import json
import random
import socket
import statistics
import time
from collections import Counter
from collections.abc import Callable

from checks import check
from messages import (
    JSON_HEADERS,
    LARGE,
    SMALL,
    call,
    check_text,
    connect,
    dial,
    echo,
    end_session,
    initialize,
    modern_headers,
    open_session,
    post,
    raw_head,
    read_acknowledgment,
    read_until,
    request,
    send_listen,
    send_post,
    use_tool,
)
from processes import Command, cpu_meter, descriptors, http_server, status_mib

STEPS_PER_SECOND = 30
# Longer than the server's 30 s timeouts, so that it ends some visits and the client ends others.
LONGEST_VISIT_S = 40
# A few times the listens that are ever open at once, so that leaked slots soon cause a refusal.
SUBSCRIPTION_CAP = 300
ALLOWED_GROWTH = 1.15


class Churn:
    """What clients do. Each step may leave something open, which is closed some time later."""

    def __init__(self, port: int) -> None:
        self.port, self.random = port, random.Random(0)
        self.steps = Counter[str]()
        self.visits: list[tuple[float, int, contextlib.ExitStack]] = []
        self.weights: dict[Callable[[contextlib.ExitStack], None], int] = {
            self.calls: 30,
            self.failed_calls: 5,
            self.abandoned_call: 10,
            self.abandoned_progress: 10,
            self.listen: 15,
            self.session: 15,
            self.abandoned_handshake: 5,
            self.half_request: 5,
            self.stalled_listener: 1,
            self.stalled_reader: 1,
            self.flood: 3,
        }

    def step(self) -> None:
        [step] = self.random.choices(list(self.weights), list(self.weights.values()))
        self.steps[step.__name__] += 1
        visit, end = contextlib.ExitStack(), time.monotonic() + self.stay()
        heapq.heappush(self.visits, (end, self.steps.total(), visit))
        step(visit)

    def stay(self) -> float:
        return self.random.uniform(0, self.random.choice([0.1, 5, LONGEST_VISIT_S]))

    def end_visits(self, until: float) -> None:
        while self.visits and self.visits[0][0] <= until:
            heapq.heappop(self.visits)[2].close()

    def unique_uri(self) -> str:
        return f"note://soak/{self.steps.total()}"

    def dial(self, visit: contextlib.ExitStack, narrow: bool = False) -> socket.socket:
        return visit.enter_context(dial(self.port, narrow))

    def publish(self, uri: str, count: int = 1) -> None:
        with connect(self.port) as connection:
            change = {"kind": "updated", "uri": uri, "count": count}
            check_text(use_tool(connection, "publish", change), "done")

    def calls(self, visit: contextlib.ExitStack) -> None:
        connection = visit.enter_context(connect(self.port))
        for text in self.random.choices([SMALL, LARGE], [19, 1], k=3):
            echo(connection, text)

    def failed_calls(self, _visit: contextlib.ExitStack) -> None:
        with connect(self.port) as connection:
            for name in ("crash", "echo"):  # the second lacks its argument
                connection.request(
                    "POST", "/mcp", call(name, {}), modern_headers("tools/call", name)
                )
                reply = connection.getresponse().read()
                check(b'"error"' in reply or b'"isError":true' in reply, "no failure", reply)

    def abandoned_call(self, visit: contextlib.ExitStack) -> None:
        body = call("sleep", {"ms": 3_600_000})
        send_post(self.dial(visit), modern_headers("tools/call", "sleep"), body)

    def abandoned_progress(self, visit: contextlib.ExitStack) -> None:
        steps = {"steps": 10_000, "ms": 1000}
        params = {"name": "progress", "arguments": steps, "_meta": {"progressToken": 1}}
        headers = modern_headers("tools/call", "progress")
        send_post(self.dial(visit), headers, request("tools/call", params))

    def listen(self, visit: contextlib.ExitStack) -> None:
        stream, uri = self.dial(visit), self.unique_uri()
        send_listen(stream, {"toolsListChanged": True, "resourceSubscriptions": [uri]})
        read_acknowledgment(stream)
        self.publish(uri)
        read_until(stream, f'"{uri}"'.encode())

    def session(self, visit: contextlib.ExitStack) -> None:
        """It is deleted with a call running, and with its stream either open or broken."""
        uri = self.unique_uri()
        with connect(self.port) as connection:
            session = open_session(connection)
            echo(connection, SMALL, session)
            post(connection, session, request("resources/subscribe", {"uri": uri}, 2, modern=False))
        stream = self.dial(visit)
        stream.sendall(raw_head(self.port, session, 0, "GET").encode())
        read_until(stream, rb"^HTTP/1.1 200")
        self.publish(uri)
        read_until(stream, f'"{uri}"'.encode())
        if self.random.random() < 0.5:
            stream.close()
        send_post(self.dial(visit), session, call("sleep", {"ms": 3_600_000}, 3, modern=False))

        @visit.callback
        def delete() -> None:
            with connect(self.port) as connection:
                end_session(connection, session)

    def abandoned_handshake(self, _visit: contextlib.ExitStack) -> None:
        with connect(self.port) as connection:
            post(connection, JSON_HEADERS, initialize())

    def half_request(self, visit: contextlib.ExitStack) -> None:
        body = call("echo", {"text": SMALL})
        whole = raw_head(self.port, modern_headers("tools/call", "echo"), len(body)) + body
        self.dial(visit).sendall(whole[: self.random.randrange(len(whole))].encode())

    def stalled_listener(self, visit: contextlib.ExitStack) -> None:
        stream = self.dial(visit, narrow=True)
        send_listen(stream, {"resourceSubscriptions": ["note://flood"]})
        read_acknowledgment(stream)

    def flood(self, _visit: contextlib.ExitStack) -> None:
        """Distinct changes, which overflow the backlog of a listener that stalls for long."""
        self.publish(f"note://flood/{self.steps.total()}/{SMALL}{{n}}", count=50)

    def stalled_reader(self, visit: contextlib.ExitStack) -> None:
        body = call("echo", {"text": LARGE * 2})
        send_post(self.dial(visit, narrow=True), modern_headers("tools/call", "echo"), body)


def watch(churn: Churn, pid: int, seconds: int) -> list[float]:
    """Does so many seconds' steps, and returns the server's RSS in MiB after each second's."""
    start, sizes = time.monotonic(), []
    for second in range(seconds):
        for _ in range(STEPS_PER_SECOND):
            churn.step()
            churn.end_visits(time.monotonic())
        time.sleep(max(0, start + second + 1 - time.monotonic()))
        sizes.append(status_mib(pid, "VmRSS"))
    return sizes


def soak(server: Command, seconds: int) -> None:
    """The start and the end are medians over a tenth of the time, with the load still on."""
    window = max(1, seconds // 10)
    # A crash's backtrace would load the program's symbols, beside which a leak would look small.
    server = ["env", "RUST_BACKTRACE=0", *server, "--max-subscriptions", str(SUBSCRIPTION_CAP)]
    with http_server(server) as (pid, port):
        idle_descriptors, churn = descriptors(pid), Churn(port)
        watch(churn, pid, min(seconds, 2 * LONGEST_VISIT_S))
        cpu, began = cpu_meter([pid]), time.monotonic()
        sizes: list[float] = []
        while len(sizes) < seconds:
            sizes += watch(churn, pid, window)
            elapsed, size = time.monotonic() - began, statistics.median(sizes[-window:])
            print(f"{elapsed:5.0f} s: RSS {size:.1f} MiB", flush=True)
        busy = cpu() / (time.monotonic() - began)
        start, end = statistics.median(sizes[:window]), statistics.median(sizes[-window:])
        print("steps:", ", ".join(f"{count:,} {name}" for name, count in churn.steps.most_common()))
        print(f"server busy {busy:.1%}")
        print(f"RSS: start {start:.1f} MiB, peak {status_mib(pid, 'VmHWM'):.1f}, end {end:.1f}")

        churn.end_visits(float("inf"))
        time.sleep(2)
        leaked = descriptors(pid) - idle_descriptors
        with connect(port) as connection:
            stats = json.loads(use_tool(connection, "stats", {})["result"]["content"][0]["text"])
        check(leaked <= 0, "sockets outlived their clients", leaked)
        check(not stats["sleeping"], "handlers outlived their clients", stats)
        check(end <= start * ALLOWED_GROWTH, "memory grew", f"by {end / start - 1:.0%}")
