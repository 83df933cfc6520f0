"""The programs of tests/embed that need Node: as their host, or as their peer."""

import os
import subprocess

import pytest

from driver import driving, text_of
from programs import (
    HERE,
    LEGACY,
    MODERN,
    PATIENCE,
    TARGET,
    built,
    free_port,
    listening,
    serving_http,
)

WASM = "wasm32-unknown-unknown"
ERAS = {"auto": MODERN, "legacy": LEGACY}
SDK_CLIENT = ["node", str(HERE / "sdk" / "client.ts")]


@pytest.fixture(scope="module")
def module() -> str:
    """Builds the WebAssembly client, in a folder of its own since the compiler may be another."""
    peers = subprocess.check_output([HERE / "install", "wasm"], text=True).strip()
    folder = TARGET / "wasm"
    subprocess.run(
        ["cargo", "build", "--locked", "-p", "mcp-embed-wasm", "--target", WASM],
        cwd=HERE,
        env=os.environ
        | {"PATH": f"{peers}/wasm/bin:{os.environ['PATH']}", "CARGO_TARGET_DIR": str(folder)},
        check=True,
    )
    return str(folder / WASM / "debug" / "mcp_embed_wasm.wasm")


@pytest.mark.parametrize("era", ERAS)
def test_the_wasm_client_with_our_server(module: str, era: str) -> None:
    with serving_http([built("fixture-server")]) as url:
        command = ["node", str(HERE / "wasm" / "check.ts"), module, url, era]
        subprocess.run(command, check=True, timeout=PATIENCE)


@pytest.mark.parametrize("era", ERAS)
def test_the_blocking_server_with_the_typescript_client(era: str) -> None:
    with driving([*SDK_CLIENT, "--era", era, "--", built("stdio-server")]) as client:
        assert client.version == ERAS[era]
        assert client.tools().keys() == {"add"}
        assert text_of(client.call("add", a=1, b=2)) == "3"


@pytest.mark.parametrize("era", ERAS)
def test_the_smol_server_with_the_typescript_client(era: str) -> None:
    port = free_port()
    with (
        listening([built("smol-server"), str(port)], port) as origin,
        driving([*SDK_CLIENT, "--era", era, "--url", f"{origin}/mcp"]) as client,
    ):
        assert client.version == ERAS[era]
        call = client.start("call", name="count", arguments={"steps": 2, "ms": 20}, progress=True)
        assert [client.next(call)["progress"] for _ in range(2)] == [1, 2]
        assert text_of(client.result(call)) == "2"
        assert client.read("counter://value") == "2"
