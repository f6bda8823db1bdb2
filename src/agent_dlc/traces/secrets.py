"""Credentials inside content. Each gets a stable stand-in of the same shape, so leaks can still be detected."""

import hashlib
import re
from collections.abc import Iterator
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

import msgspec
from ahocorasick_rs import BytesAhoCorasick, MatchKind

PASSWORD = r"pass(?:word|wd|phrase)"
LABEL = (
    rf"{PASSWORD}|secret|credentials?|authorization|cookie|jwt|(?:api|access|secret|private)[_ -]?key"
    r"|(?:access|auth|api|id|session|security|refresh|bearer)[_ -]?token"
)
_PREFIXED = (
    r"(?:AKIA|ASIA)(?=[A-Z0-9]{16}\b)",
    r"eyJ(?=[\w-]{8,2000}\.[\w-]{8})",
    r"(?:sk-(?:ant-|proj-)?|hf_(?=[A-Za-z0-9]{16}))(?=[\w-]{0,60}[A-Z0-9])(?=[\w-]{16})",
    r"(?:[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AIza|ABSK)(?=[\w-]{16})",
)
_PREFIX = "|".join(_PREFIXED)
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_IN_URL = r'(://[^\s:/@"\\]{0,100}+:)([^\s/@"\\]{1,200}+)(?=@)'
# The first group of each stays, and the second is the secret. Content is often JSON within JSON, hence the `\n`.
_CERTAIN = (
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)((?:[\w+/=\s\\:,]|-(?!-))+)",
    rf"{_START}({_PREFIX})([\w-]+(?:(?:\.[\w-]{{8,}}){{1,4}}|[\w+/=]*))",
    rf"([Bb]earer +)(?!{_PREFIX})(?=[a-z.-]{{0,60}}[A-Z0-9])([\w.~+/-]{{15,}}[\w=])",
    r"((?i:secret_?access_?key|secret access key|aws_secret_key|session_?token)[\\\"'\s:=]{1,12})([\w+/=]{40,})",
    _IN_URL,
)
# These may be data that a rule spells out, such as `authorization: A12345`, so they are not replaced before scoring.
_LIKELY = (
    rf"{_START}((?:[Bb]earer|Basic) )(?!{_PREFIX})((?=\S{{0,40}}[\d=])[\w.~+/=-]{{8,}})",
    rf"""((?i:{LABEL})\\?["']?(?: ?[:=] ?| is )\\?["']?)((?=[^\s"'\\,;&]{{0,40}}\d)[^\s"'\\,;&]{{6,}})""",
)
_SECRET = re.compile("|".join(_CERTAIN), re.ASCII)
_ANY = re.compile("|".join(_CERTAIN + _LIKELY), re.ASCII)
_URL_HINT = re.compile(_IN_URL.encode())
_WORD = re.compile(r"\\u[0-9a-f]{4}|\\+[nrt]?|([\w+/~-]++(?:\.[\w+/~-]++)*+=*)", re.ASCII)
_HINTS = (
    *(b"akia", b"asia", b"eyj", b"sk-", b"k_live_", b"k_test_", b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_"),
    *(b"github_pat_", b"glpat-", b"xox", b"aiza", b"absk", b"private key", b"bearer ", b"secret"),
    *(b"session_token", b"sessiontoken", b"hf_"),
)
_HINTED = BytesAhoCorasick(_HINTS, MatchKind.LeftmostFirst).find_matches_as_indexes
_ESCAPE = re.compile(r"\\+[nrt]?")
_SYMBOL = re.compile(rf"{_ESCAPE.pattern}|[A-Za-z0-9]")
_ALPHABETS = {symbol: alphabet for alphabet in (ascii_lowercase, ascii_uppercase, digits) for symbol in alphabet}


def may_hold_secret(written: bytes) -> bool:
    """Far cheaper than the pattern, and false for most records."""
    return bool(_HINTED(written.lower()) or _URL_HINT.search(written))


def credential_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has, or is likely to have, a credential. Its label or prefix is left out."""
    return (match.span(match.lastindex or 0) for match in _ANY.finditer(text))


def scrubbed(value: Any) -> Any:
    if isinstance(value, str):
        return _SECRET.sub(_stand_in, value) if may_hold_secret(value.encode(errors="replace")) else value
    if isinstance(value, dict):
        return {scrubbed(key): scrubbed(item) for key, item in value.items()}
    return [scrubbed(item) for item in value] if isinstance(value, list) else value


def stand_ins(text: str) -> Iterator[tuple[str, str]]:
    """What each credential in the text is replaced by, with the credential.

    A long word of letters and digits counts too: a trace may have it with the label that this text lacks.
    """
    yield from ((_stand_in(match), match[0]) for match in _SECRET.finditer(text))
    for word in {*(match[1] or "" for match in _WORD.finditer(text)), *re.split(r"""[\s"']+""", text)}:
        symbols = "".join(filter(_ALPHABETS.__contains__, word))
        if len(symbols) >= 8 and not (symbols.isalpha() or symbols.isdigit()):
            yield _disguised(word), word


def scrubbed_json(written: bytes) -> str:
    return msgspec.json.encode(scrubbed(msgspec.json.decode(written))).decode()


def with_bare_copies(written: bytes) -> bytes:
    """In scrubbed JSON, also replaces unlabelled copies of a secret that was recognised only by its label."""
    if not may_hold_secret(written):
        return written
    text = written.decode()
    found = (match[match.lastindex or 0] for match in _SECRET.finditer(text))
    # A password may be a plain word or number, which means something else elsewhere.
    known = {one for one in found if len(one) >= 8 and not (one.isalpha() or one.isdigit())}
    lengths = set(map(len, known))

    def swap(word: re.Match[str]) -> str:
        return twin if word[1] and len(word[1]) in lengths and (twin := _disguised(word[1])) in known else word[0]

    return _WORD.sub(swap, text).encode() if known else written


def _stand_in(match: re.Match[str]) -> str:
    label, secret = (group for group in match.groups() if group is not None)
    return str(label + _disguised(secret))


def _disguised(secret: str) -> str:
    seed = "".join(_ESCAPE.sub("", secret).split())
    noise = iter(hashlib.shake_256(seed.encode()).digest(len(secret)))

    def swap(symbol: re.Match[str]) -> str:
        alphabet = _ALPHABETS.get(symbol[0])
        return alphabet[next(noise) % len(alphabet)] if alphabet else symbol[0]

    return _SYMBOL.sub(swap, secret)
