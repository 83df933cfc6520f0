"""How a measurement says that it has no figure to give."""

import http.client


class Failed(Exception):
    """The program under test gave a wrong reply, or none."""


class Unsupported(Exception):
    """The case does not apply to this program."""


# All that a misbehaving program can cause.
PROBLEMS = (Failed, Unsupported, OSError, ValueError, http.client.HTTPException)


def check(condition: object, what: str, evidence: object) -> None:
    if not condition:
        raise Failed(f"{what}: {str(evidence)[:300]}")
