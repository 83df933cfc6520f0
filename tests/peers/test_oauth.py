"""Our client signs in to our protected server, through npm's oidc-provider."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from programs import HERE, PATIENCE, built, free_port, listening, serving_http

KEYS = {
    "RS256": "'rsa', {modulusLength: 2048}",
    "ES256": "'ec', {namedCurve: 'P-256'}",
    "EdDSA": "'ed25519'",
}


@contextmanager
def authorization_server(*arguments: str) -> Iterator[str]:
    port = free_port()
    with listening(["node", str(HERE / "oidc-provider.ts"), str(port), *arguments], port) as url:
        yield url


@contextmanager
def protected_server(issuer: str, scope: str = "read") -> Iterator[str]:
    options = ["--issuer", issuer, "--jwks", f"{issuer}/jwks", "--scope", scope]
    with serving_http([built("oauth-fixture"), "server", *options]) as url:
        yield url


@pytest.fixture(scope="module")
def issuer() -> Iterator[str]:
    with authorization_server() as url:
        yield url


def browser() -> urllib.request.OpenerDirector:
    no_proxy = urllib.request.ProxyHandler({})
    return urllib.request.build_opener(no_proxy, urllib.request.HTTPCookieProcessor())


def sign_in(url: str, name: str) -> None:
    """Fills in the provider's login and consent forms, and follows it back to the client."""
    session = browser()
    page = session.open(url, timeout=PATIENCE)
    for prompt in ["login", "consent"]:
        action = re.search(r'action="([^"]+)"', page.read().decode())
        assert action, f"{page.url} has no {prompt} form"
        form = urllib.parse.urlencode({"prompt": prompt, "login": name, "password": "any"})
        target = urllib.parse.urljoin(page.url, action[1])
        page = session.open(target, form.encode(), timeout=PATIENCE)
    assert b"You can close this page" in page.read()


def whoami(url: str, *options: str, user: str | None = None) -> str:
    """Makes one call in a new client. Fails unless a sign-in is asked for just if `user` is set."""
    command = [built("oauth-fixture"), "client", url, *options]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as client:
        try:
            assert client.stdout
            if user:
                sign_in(client.stdout.readline().removeprefix("open ").strip(), user)
            assert client.stdout.readline() == "ready\n"
            return client.communicate("call\n", timeout=PATIENCE)[0].strip()
        finally:
            client.kill()


def test_a_user_signs_in_once_and_the_tokens_are_refreshed(issuer: str, tmp_path: Path) -> None:
    store = ["--store", str(tmp_path)]
    with protected_server(issuer) as url:
        assert whoami(url, *store, user="ann") == "ann: read"
        assert whoami(url, *store) == "ann: read"

        [file] = tmp_path.glob("*.json")
        record = json.loads(file.read_text())
        record["tokens"]["access_token"] = "no-longer-valid"
        file.write_text(json.dumps(record))
        assert whoami(url, *store) == "ann: read"
        rotated = json.loads(file.read_text())["tokens"]["refresh_token"]
        assert rotated != record["tokens"]["refresh_token"]

        # With the spent refresh token back in the file, only the user can help.
        file.write_text(json.dumps(record))
        assert whoami(url, *store, user="bob") == "bob: read"


def test_a_token_for_another_server_is_refused(issuer: str, tmp_path: Path) -> None:
    with protected_server(issuer) as url, protected_server(issuer) as other:
        whoami(url, "--store", str(tmp_path), user="ann")
        [file] = tmp_path.glob("*.json")
        token = json.loads(file.read_text())["tokens"]["access_token"]
        request = urllib.request.Request(other, b"{}", {"Authorization": f"Bearer {token}"})
        with pytest.raises(urllib.error.HTTPError) as refusal:
            browser().open(request, timeout=PATIENCE)
        assert refusal.value.code == 401
        assert "another audience" in refusal.value.headers["WWW-Authenticate"]


def test_a_machine_proves_itself_with_a_secret(issuer: str) -> None:
    with protected_server(issuer, "read write") as url:
        answer = whoami(url, "--machine", "by-secret", "--secret", "a: b/c+d")
        assert answer == "by-secret: read write"


@pytest.mark.parametrize("algorithm", KEYS)
def test_a_machine_proves_itself_with_a_key(algorithm: str, tmp_path: Path) -> None:
    key = tmp_path / "key.pem"
    pair = f"crypto.generateKeyPairSync({KEYS[algorithm]})"
    script = f"{pair}.privateKey.export({{type: 'pkcs8', format: 'pem'}})"
    key.write_bytes(subprocess.check_output(["node", "--print", script]))
    with authorization_server(str(key)) as issuer, protected_server(issuer) as url:
        assert whoami(url, "--machine", "by-key", "--key", str(key)) == "by-key: read"
