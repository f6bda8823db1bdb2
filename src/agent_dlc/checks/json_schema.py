"""JSON Schema for answers and arguments. It fetches no reference, and its regexes cannot hang a run."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator

from agent_dlc.checks.base import CannotTell
from agent_dlc.checks.values import as_number, misnamed, near_miss, parsed, search
from agent_dlc.files.schema import mistake

_LIMITS = ("maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "multipleOf")


def _checked(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise mistake(f"not a JSON Schema: {error.message}", *error.path) from None
    written = msgspec.json.encode(schema)
    if b'"patternProperties":' in written:
        raise mistake("patternProperties could hang a run; use propertyNames and additionalProperties")
    # A validator ignores a keyword that it does not know, so a misspelt one would pass everything.
    known = {
        *Draft202012Validator.VALIDATORS,
        "$defs",
        "definitions",
        "title",
        "description",
        "then",
        "else",
        "default",
    }
    if unknown := [key for key in schema if key not in known and not key.startswith("$") and key != "examples"]:
        raise mistake(f"{unknown[0]!r} is not a JSON Schema keyword", unknown[0])
    # A nested `$schema` would switch back to the library's own regexes.
    return {key: value for key, value in schema.items() if key != "$schema"}


JsonSchema = Annotated[dict[str, Any], AfterValidator(_checked)]


def violation(schema: dict[str, Any], value: Any, *, exact_names: bool = False) -> str | None:
    """Where the value breaks the schema, and which keyword, without quoting the value.

    Raises `CannotTell` if nothing breaks it, but a limit could not be applied or a property is misnamed.
    With `exact_names`, a misnamed property that is required counts as absent.
    """
    written = msgspec.json.encode(schema)
    try:
        found = next(_validator(written, exact_names, doubting=True).iter_errors(value), None)
    except CannotTell:
        if (found := next(_validator(written, exact_names, doubting=False).iter_errors(value), None)) is None:
            raise
    return None if found is None else f"{found.json_path} breaks {found.validator}: {found.validator_value}"


def _number(value: Any) -> Any:
    if not isinstance(value, str) or (number := as_number(value)) is None:
        return value
    return int(value) if value.strip().isdecimal() else number


def _text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


_READ_AS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_LIMITS, _number),
    **dict.fromkeys(("pattern", "minLength", "maxLength"), _text),
    **dict.fromkeys(("properties", "required", "additionalProperties", "items", "minItems", "maxItems"), parsed),
}
"""JSON Schema skips a keyword on a value of another type, but a tool takes "800" for 800, and JSON text for data."""


def _doubt(keyword: str, wanted: Any, value: Any, schema: dict[str, Any]) -> None:
    if keyword in _LIMITS and "type" not in schema and value is not None and type(value) not in (int, float):
        raise CannotTell(f"a value that the schema limits with {keyword} is not a number")
    for name in wanted if keyword in ("properties", "required") else ():
        if (other := near_miss(name, value)) and other not in wanted:
            raise misnamed(name, other)


@cache
def _validator(schema: bytes, exact_names: bool, *, doubting: bool) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
    from referencing import Registry

    def pattern(validator: Any, regex: str, instance: Any, parent: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not search(regex, instance):
            yield ValidationError("does not match")

    def converting(keyword: str) -> Callable[..., Any]:
        standard: Any = pattern if keyword == "pattern" else Draft202012Validator.VALIDATORS[keyword]

        def validate(validator: Any, wanted: Any, instance: Any, parent: Any) -> Any:
            value = _READ_AS[keyword](instance)
            if doubting:
                _doubt(keyword, wanted, value, parent)
            elif keyword == "required" and not exact_names:
                wanted = [name for name in wanted if not near_miss(name, value)]
            return standard(validator, wanted, value, parent)

        return validate

    keywords = {keyword: converting(keyword) for keyword in _READ_AS}
    extended = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    return extended(msgspec.json.decode(schema), registry=Registry(), format_checker=FormatChecker())
