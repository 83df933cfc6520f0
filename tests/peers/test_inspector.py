"""The official Inspector's command line against the notes example."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from driver import Json, text_of
from programs import PATIENCE, built, serving_http

WRITE = ["tools/call", "--tool-name", "write_note", "--tool-arg", "name=plan", "text=Ship it"]


def inspect(home: Path, server: str, era: str, *method: str) -> Json:
    output = subprocess.check_output(
        ["mcp-inspector", "--cli", server, "--protocol-era", era, "--method", *method],
        # It keeps files in the home folder.
        env={**os.environ, "HOME": str(home)},
        stdin=subprocess.DEVNULL,
        timeout=PATIENCE,
    )
    result: Json = json.loads(output)
    return result


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_over_stdio(tmp_path: Path, era: str) -> None:
    notes = built("examples/notes")
    # With --strict it fails on a schema that some hosts would not accept.
    tools = inspect(tmp_path, notes, era, "tools/list", "--strict")["tools"]
    assert {tool["name"] for tool in tools} == {"write_note", "search_notes", "delete_note"}
    assert text_of(inspect(tmp_path, notes, era, *WRITE)) == "Saved note://plan"


def test_over_http(tmp_path: Path) -> None:
    with serving_http([built("examples/notes")]) as url:
        inspect(tmp_path, url, "modern", *WRITE)
        note = inspect(tmp_path, url, "legacy", "resources/read", "--uri", "note://plan")
        assert note["contents"][0]["text"] == "Ship it"
