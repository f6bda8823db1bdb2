"""Content hashes, used as versions and ids so that repeating a step stores nothing twice."""

import hashlib
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

canonical = msgspec.json.Encoder(order="deterministic").encode
checksum = xxh3_64_hexdigest
"""A fast hash to find duplicates among large records. It is not cryptographic, so never use it for approvals."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def content_hash(value: object) -> str:
    """A hash of anything that can be written as JSON, whatever the order of its keys."""
    return digest(canonical(value))


def file_hash(path: Path) -> str:
    # Git changes line ends on checkout, which must not make another version.
    return digest(path.read_bytes().replace(b"\r\n", b"\n"))
