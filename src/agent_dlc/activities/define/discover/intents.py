"""Intents, from grouping the requests with which sessions open."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from agent_dlc.checks.intents import OPENING
from agent_dlc.checks.phrases import words_in
from agent_dlc.privacy import Masker
from agent_dlc.standard.schema import DEFAULT, HUMAN, NO_FALLBACK, UNKNOWN
from agent_dlc.traces import Session

Matrix = NDArray[np.float64]
Labels = NDArray[np.intp]

_MOST_GROUPS = 8
_LEAST_REQUESTS = 3
_PHRASES = 8
_PHRASE_LENGTH = 200
_VOCABULARY = 500
_STARTS, _ROUNDS = 8, 15
_SAME_GROUP = 0.55
"""The similarity at which two groups' centres are taken for one."""
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n")


@dataclass(frozen=True)
class _Request:
    session: Session
    text: str
    words: dict[str, str]


def intents_in(sample: Sequence[Session], masker: Masker, taken: Iterable[str] = ()) -> dict[str, list[str]]:
    """Example phrases by intent, largest first, under names that are not `taken`. Sessions may name their own."""
    requests = [request for session in sample if (request := _request_of(session))]
    counts = Counter(stem for request in requests for stem in request.words)
    vocabulary = [stem for stem, count in counts.most_common(_VOCABULARY) if count > 1]
    requests = [request for request in requests if not request.words.keys().isdisjoint(vocabulary)]
    if len(requests) < _LEAST_REQUESTS:
        return {}
    weights = np.log((len(requests) + 1) / np.array([counts[stem] for stem in vocabulary]))
    # Rare words are mostly names and places, so their weight is capped.
    weights = np.minimum(weights, np.log(4))
    uses = np.array([[stem in request.words for stem in vocabulary] for request in requests])
    vectors = _unit(uses * weights)
    used = {name.casefold() for name in (*taken, DEFAULT, UNKNOWN, HUMAN, NO_FALLBACK)}
    found = {}
    for given, members in sorted(_groups(requests, vectors), key=lambda group: -len(group[1])):
        # A word tells of a group if it is common in it and rare outside it.
        inside = uses[members].sum(axis=0)
        telling = inside**2 / np.maximum(uses.sum(axis=0), 1)
        typical = [requests[members[at]] for at in _covering(vectors[members])]
        scores = dict(zip(vocabulary, telling.tolist(), strict=True))
        phrases = [_phrase(request, scores, masker) for request in typical]
        if phrases := [phrase for phrase in dict.fromkeys(phrases) if words_in(phrase)]:
            name = base = masker.text(given) if given else _name(phrases, scores)
            for number in range(2, len(used) + 2):
                name = f"{base}-{number}" if name.casefold() in used else name
            used.add(name.casefold())
            found[name] = phrases
    return found


def _request_of(session: Session) -> _Request | None:
    opening = (_Request(session, text, words_in(text)) for _, text in session.said_by("user")[:OPENING])
    return next((request for request in opening if request.words), None)


def _groups(requests: list[_Request], vectors: Matrix) -> list[tuple[str | None, list[int]]]:
    named: defaultdict[str | None, list[int]] = defaultdict(list)
    for at, request in enumerate(requests):
        name = (request.session.intent or "").strip().casefold()
        named[None if name in ("", DEFAULT, UNKNOWN) else name].append(at)
    rest = named.pop(None, [])
    groups = list(named.items())
    if len(rest) > len(requests) / 2:
        labels = _clusters(vectors[rest])
        groups += [(None, [rest[at] for at in np.flatnonzero(labels == label)]) for label in np.unique(labels)]
    return [(name, members) for name, members in groups if name or len(members) >= _LEAST_REQUESTS]


def _clusters(vectors: Matrix) -> Labels:
    """Spherical k-means (Dhillon and Modha, 2001), with the fewest groups whose silhouette is near the best."""
    chance = np.random.default_rng(0)
    most = min(_MOST_GROUPS, len(vectors) // _LEAST_REQUESTS)
    sparse = csr_array(vectors)
    tried = [
        max((_k_means(vectors, sparse, k, chance) for _ in range(_STARTS)), key=lambda one: _cohesion(sparse, one))
        for k in range(2, most + 1)
    ]
    if not tried:
        return np.zeros(len(vectors), np.intp)
    scores = [_silhouette(sparse, labels) for labels in tried]
    labels = next(one for one, score in zip(tried, scores, strict=True) if score >= max(scores) - abs(max(scores)) / 10)
    while True:
        centres = _unit(_sums(sparse, labels))
        alike = np.triu(centres @ centres.T, 1)
        if alike.max() < _SAME_GROUP:
            return labels
        kept, merged = np.unravel_index(alike.argmax(), alike.shape)
        labels[labels == merged] = kept


def _k_means(vectors: Matrix, sparse: csr_array, k: int, chance: np.random.Generator) -> Labels:
    centres = vectors[[chance.integers(len(vectors))]]
    for _ in range(k - 1):
        distance = np.maximum(1 - (sparse @ centres.T).max(axis=1), 1e-9) ** 2
        centres = np.vstack([centres, vectors[chance.choice(len(vectors), p=distance / distance.sum())]])
    labels: Labels = (sparse @ centres.T).argmax(axis=1)
    for _ in range(_ROUNDS):
        before, labels = labels, (sparse @ _unit(_sums(sparse, labels)).T).argmax(axis=1)
        if np.array_equal(before, labels):
            break
    return labels


def _sums(vectors: Matrix | csr_array, labels: Labels) -> Matrix:
    sums: Matrix = (vectors.T @ np.eye(labels.max() + 1)[labels]).T
    return sums


def _cohesion(vectors: csr_array, labels: Labels) -> float:
    return float(np.linalg.norm(_sums(vectors, labels), axis=1).sum())


def _silhouette(vectors: csr_array, labels: Labels) -> float:
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    totals = vectors @ _sums(vectors, labels).T
    within = 1 - (totals[rows, labels] - 1) / np.maximum(sizes[labels] - 1, 1)
    distances = 1 - totals / np.maximum(sizes, 1)
    distances[rows, labels] = 1
    between = distances.min(axis=1)
    return float(np.mean((between - within) / np.maximum(np.maximum(between, within), 1e-9)))


def _unit(rows: Matrix) -> Matrix:
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return scaled


def _covering(vectors: Matrix) -> list[int]:
    """A few requests, the most typical first, such that each of the others is like one of them."""
    alike, covered, chosen = vectors @ vectors.T, np.zeros(len(vectors)), list[int]()
    while len(chosen) < _PHRASES and (gains := np.maximum(alike - covered, 0).sum(axis=1)).max() > 1e-6:
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, alike[chosen[-1]])
    return chosen


def _phrase(request: _Request, scores: dict[str, float], masker: Masker) -> str:
    """The masked sentence that has most of its group's words."""
    sentences = _SENTENCE_END.split(masker.knowing(request.session).text(request.text))
    short = (" ".join(sentence.split())[:_PHRASE_LENGTH] for sentence in sentences)
    return max(short, key=lambda sentence: sum(scores.get(stem, 0) for stem in words_in(sentence)))


def _name(phrases: list[str], scores: dict[str, float]) -> str:
    """Its two most telling words, in the order in which they are said. Taken from the phrases, as those are masked."""
    words: dict[str, str] = {}
    for phrase in phrases:
        words |= {stem: word for stem, word in words_in(phrase).items() if stem not in words}
    best = sorted(words, key=lambda stem: -scores.get(stem, 0))[:2]
    return "-".join(word for stem, word in words.items() if stem in best)
