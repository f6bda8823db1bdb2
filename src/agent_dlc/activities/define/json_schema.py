"""The JSON Schema of `standard.yaml`, with which editors complete and check it."""

import ast
import inspect
import json
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from agent_dlc.checks.registry import CHECK_REGISTRY
from agent_dlc.files.schema import Model
from agent_dlc.standard import Terms

SCHEMA = "standard.schema.json"


class _AsTyped(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        # An id such as 12 is read as text.
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        # Not by pydantic's `use_attribute_docstrings`, which would read our source at every start of `dlc`.
        shape, model = super().model_schema(schema), schema["cls"]
        for name, words in _docstrings(model).items():
            if (key := model.model_fields[name].alias or name) in shape.get("properties", ()):
                shape["properties"][key] = dict(sorted({**shape["properties"][key], "description": words}.items()))
        return shape


@cache
def _definition(model: type[Model]) -> ast.stmt:
    try:
        return ast.parse(inspect.getsource(model)).body[0]
    except (OSError, TypeError, SyntaxError):  # A plug-in's class may be nested, generated, or shipped without source.
        return ast.Pass()


def _docstrings(model: type[Model]) -> dict[str, str]:
    found = {}
    for base in (base for base in reversed(model.__mro__) if issubclass(base, Model)):
        for pair in pairwise(ast.iter_child_nodes(_definition(base))):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(words))) if name in model.model_fields:
                    found[name] = inspect.cleandoc(words)
    return found


def standard_schema() -> str:
    registered = CHECK_REGISTRY.all().values()
    models: tuple[type[Model], ...] = (Terms, *registered)
    refs, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_AsTyped)
    shapes = schema["$defs"]
    checks = {}
    for check in registered:
        whole = refs[check, "validation"]
        shape = shapes[whole["$ref"].rpartition("/")[2]]
        short = check.shorthand and shape["properties"][check.shorthand]
        checks[check.key] = {"anyOf": [short, whole], "description": shape.get("description", "")} if short else whole
    shapes["Criterion"]["properties"]["check"] = {
        "type": "object",
        "properties": checks,
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    terms = shapes.pop("Terms")
    # An intent may be a bare name.
    intents = terms["properties"]["intents"]
    intents["type"] = ["object", "null"]
    intents["additionalProperties"] = {"anyOf": [intents["additionalProperties"], {"type": "null"}]}
    document = {"$schema": _AsTyped.schema_dialect, **terms, "title": "Standard", "$defs": shapes}
    return json.dumps(document, indent=2) + "\n"
