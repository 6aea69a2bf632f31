"""What a runner and a builder pod say to each other. Both sign it with the run's key."""

import hmac

from pydantic import ConfigDict

from isotune.schema.model import Model

SIGNATURE_HEADER = "X-Isotune-Signature"
LARGEST_MESSAGE = 2**28


class _Message(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Hello(_Message):
    device: str
    """The runner's `DeviceInfo`, as JSON."""


class Welcome(_Message):
    builders: int = 0
    """How many builds it takes at once. It is 0 until it has loaded the workload."""
    scope: str = ""
    """Of its build cache. Its binaries serve only a runner that has the same."""
    trouble: str = ""


class Order(_Message):
    request: bytes
    """A pickle of what the workload's `build` takes."""
    timeout: float


class Made(_Message):
    entries: dict[str, bytes] = {}
    """For the runner's build cache, by their names. Each carries its own checksum."""
    seconds: float = 0
    """Spent compiling."""


def signature(key: str, *parts: bytes) -> str:
    """An answer's covers that of its request, so that it can answer no other."""
    return hmac.new(key.encode(), b"\n".join(parts), "sha256").hexdigest()


def is_signed(given: str, key: str, *parts: bytes) -> bool:
    return given.isascii() and hmac.compare_digest(given, signature(key, *parts))
