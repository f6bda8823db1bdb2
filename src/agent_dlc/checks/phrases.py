"""Which group of example phrases a text is most like, by the words that they share (TF-IDF and cosine similarity)."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import regex

Vector = dict[str, float]

MIN_SIMILARITY = 0.15
"""Below this, a text is like none of the groups."""
_READ = 2000
"""How many characters of a text are read."""
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = regex.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\w@])+)")
_ID = regex.compile(r"[\d_@]")
_ENDING = regex.compile(r"(?<=\w{3})(?:ations?|ings?|ies|ied|ed|es|(?<!s)s|e|y)$")
_DOUBLED = regex.compile(r"(?<=(\w))\1$")
_COMMON_WORDS = """
    a able about actually afternoon again all already also am an and any anything appreciate are as assist
    assistance at be because been before being bit both but by can could couple d did do does don even evening ever
    everything few for from get going good got had has have he hello help her here hey hi him his honestly hoping
    however i id if in into is it its just know let like ll looking lot m made make may maybe me might morning much
    must my name need now of ok okay on only or other our out over please possible pretty quite re really recent
    recently s same say saying says see seem seems she should since so some someone something sorry still sure t
    than thank thanks that the them then there these they think this those though through to today too trying two uh
    um up us ve very want wanted was we well were what which while will with wondering would yes you
    your"""
_COMMON = frozenset(_COMMON_WORDS.split())


def words_in(text: str) -> dict[str, str]:
    """Each telling word by its stem. Ids and numbers are left out, and text with no spaces gives pairs of signs."""
    found: dict[str, str] = {}
    for unspaced, word in _TOKEN.findall(unicodedata.normalize("NFKC", text[:_READ]).casefold()):
        if unspaced:
            found |= {unspaced[at : at + 2]: unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1))}
        elif stem := _stem(word):
            found.setdefault(stem, word)
    return found


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str | None:
    return None if _ID.search(word) or word in _COMMON else _DOUBLED.sub("", _ENDING.sub("", word))


def unit(vector: Mapping[str, float]) -> Vector:
    length = math.hypot(*vector.values())
    return {word: weight / length for word, weight in vector.items()}


class Phrases:
    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        stems = {name: [list(words_in(phrase)) for phrase in phrases] for name, phrases in groups.items()}
        # A word counts for more the fewer groups use it.
        users = Counter(word for group in stems.values() for word in {word for phrase in group for word in phrase})
        self._weights = {word: 1 + math.log(len(groups) / count) for word, count in users.items()}
        self._groups = {name: [self._vector(phrase) for phrase in group] for name, group in stems.items()}
        self._centres = {name: _centre(vectors) for name, vectors in self._groups.items()}

    def nearest(self, text: str) -> str | None:
        """By the mean of its similarity to a group's nearest phrase and to the group as a whole."""
        vector = self._vector(words_in(text))
        scores = {
            name: (max(_dot(vector, phrase) for phrase in phrases) + _dot(vector, self._centres[name])) / 2
            for name, phrases in self._groups.items()
        }
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] >= MIN_SIMILARITY else None

    def _vector(self, stems: Iterable[str]) -> Vector:
        return unit({word: self._weights.get(word, 1.0) for word in stems})


def _centre(vectors: Sequence[Vector]) -> Vector:
    words = dict.fromkeys(word for vector in vectors for word in vector)
    return unit({word: sum(vector.get(word, 0) for vector in vectors) for word in words})


def _dot(one: Vector, other: Vector) -> float:
    return math.fsum([one[word] * other[word] for word in one.keys() & other.keys()])
