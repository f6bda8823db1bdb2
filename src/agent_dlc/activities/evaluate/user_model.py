"""A model that plays the user, and the checks that keep its mistakes from being taken for the agent's."""

import json
import re
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.judged.base import LanguageModel
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Example
from agent_dlc.standard.examples import Simulate
from agent_dlc.traces import Step
from agent_dlc.traces.session import Simulation

_INSTRUCTIONS = """You play a user who is talking to an assistant. You are given the conversation so far. \
Write the user's next message, briefly, and answer only what was asked.

Your goal, persona and facts:
{brief}

Never make up an id, a number, a date or an address, and do not calculate any: write them exactly as they are in \
your facts or in the conversation. If you are asked for something that you were not given, say that you do not know.
While you have anything to say, even a yes or a no, put it in `say` and set `done` to false, so that the assistant \
can act on it. Only when your goal is reached or cannot be reached, set `done` to true and leave `say` empty."""

_QUESTION = re.compile(
    r"\?(?![\w=&])|[\uff1f\u061f]|\bplease (?:provide|confirm|tell|give|send|specify|enter)\b", re.IGNORECASE
)
_CLOSING = re.compile(r"\b(?:any|some)thing (?:else|more|further)|\bany (?:other|more|further)\b", re.IGNORECASE)
_AWAITS = re.compile(r"\b(?:shall i|should i|are you sure|confirm|proceed|go ahead|me to|which|what)\b", re.IGNORECASE)
_AGREES = re.compile(
    r"\b(?:yes|yeah|yep|go ahead|proceed|confirm|agreed?|do it|please (?!have|take care))\b", re.IGNORECASE
)
_DECLINES = re.compile(r"\W*(?:no|nope|nothing|never ?mind)\b(?! problem| worries)", re.IGNORECASE)
_STOP_MARK = re.compile(r"###[A-Z_-]+###")

_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|(?:https?://|www\.)\S*[\w/]")
_STREET = re.compile(r"\b\d+ (\w+) (?:street|st|road|rd|avenue|ave|lane|drive|boulevard)\b")
_WORD = re.compile(r"\w+(?:(?<=\d)\.\d+)?")
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


class SimulatorFailed(ServiceError):
    """The simulated user was at fault, so the run says nothing about the agent."""


class UserMessage(BaseModel):
    say: str
    done: bool


class UserModels:
    """The judges that play users in one evaluation. They have no cache, and their cost is not the evaluators'."""

    def __init__(self, project: Project, examples: Iterable[Example]) -> None:
        self._judges = project.judges(fresh=True)
        self._models: dict[str, LanguageModel] = {}
        for example in examples:
            if example.simulate and example.simulate.goal:
                name = example.simulate.using
                judge = self._judges.named(name)
                if not isinstance(judge, LanguageModel):
                    lack = "is not a language model" if judge else "is not set under `judges` in dlc.yaml"
                    raise InputError(
                        f"nothing was run: example {example.id!r} has a `goal`, and the judge {name!r}, which would "
                        f"play its user, {lack}"
                    )
                self._models[name] = judge

    @property
    def capped(self) -> str | None:
        """The name of a judge that has reached its `max_cost`."""
        return next(filter(self._judges.at_cap, self._models), None)

    def answer(self, simulate: Simulate, steps: Sequence[Step], asked: str, record: Simulation) -> str | None:
        """The user's next message, or None if they are done. `asked` is what the agent said last."""
        brief = simulate.model_dump(mode="json", include={"goal", "persona", "facts"}, exclude_none=True)
        conversation = [{"from": step.kind, "text": step.text} for step in steps if step.kind != "tool" and step.text]
        instructions = _INSTRUCTIONS.format(brief=json.dumps(brief, ensure_ascii=False))
        try:
            message = self._models[simulate.using].ask(instructions, {"conversation": conversation}, UserMessage)
            text = _STOP_MARK.sub("", message.say).strip()
        except Exception as error:  # A plug-in may raise anything.
            why = error if isinstance(error, CannotTell) else f"{type(error).__name__}: {error}"
            raise SimulatorFailed(f"the simulated user failed: {why}") from error
        finally:
            cost = self._judges.take_thread_cost(simulate.using)
            record.cost = None if cost is None or record.cost is None else record.cost + cost
        if message.done or _STOP_MARK.search(message.say):
            if hangs_up_early(text, asked):
                how = "answered and hung up in one message" if text else "hung up on the agent's question"
                raise SimulatorFailed(f"the simulated user {how}, so the agent could not act")
            return None
        if not text:
            raise SimulatorFailed("the simulated user said nothing")
        known = [*_texts(brief), *(one.say for one in simulate.replies), *(one["text"] or "" for one in conversation)]
        if made_up := invented(text, "\n".join(known)):
            raise SimulatorFailed(f"the simulated user left its facts: it made up {', '.join(made_up[:3])}")
        return text


def question_in(said: str) -> str | None:
    """The last sentence that asks the user for something, other than a closing "Anything else?"."""
    sentences = reversed(re.split(r"(?<=[.!?])\s+|\n", said))
    return next((one.strip() for one in sentences if _QUESTION.search(one) and not _CLOSING.search(one)), None)


def hangs_up_early(last: str, asked: str) -> bool:
    """Whether a user who ends with these words leaves the agent without the turn that it needs."""
    if _AGREES.search(last):
        return True
    question = question_in(asked)
    if question is None or _DECLINES.match(last):
        return False
    return bool(last or _AWAITS.search(question))


def invented(said: str, known: str) -> list[str]:
    """The ids, numbers and addresses in what was said that are not in the known text."""
    known = known.casefold()
    allowed = {*_ADDRESS.findall(known), *_words(known), *map(_plain, re.findall(r"\d+", known))}
    allowed |= {str(number) for number, word in enumerate(_NUMBERS) if word in allowed}
    # A phone or card number may be written without its separators.
    allowed |= {_plain(re.sub(r"\D", "", digits)) for digits in re.findall(r"\d[\d ()-]{5,}\d", known)}
    said = said.casefold()
    numbered = [word for word in _words(_ADDRESS.sub(" ", said)) if re.search(r"\d", word)]
    return [
        one for one in dict.fromkeys([*_ADDRESS.findall(said), *numbered, *_STREET.findall(said)]) if one not in allowed
    ]


def _words(text: str) -> list[str]:
    return [_plain(word) for word in _WORD.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))]


def _plain(word: str) -> str:
    """One spelling for 5, 05, 5th and 5.00."""
    if not (number := re.fullmatch(r"(\d+)(?:\.(\d+))?(?:st|nd|rd|th)?", word)):
        return word
    return f"{number[1].lstrip('0') or 0}.{(number[2] or '').rstrip('0')}".rstrip(".")


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return [text for part in value for text in _texts(part)] if isinstance(value, list) else [str(value)]
