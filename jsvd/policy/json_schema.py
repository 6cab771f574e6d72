"""A JSON Schema of a policy file, for editors, made from the declarations that the loader checks against."""

from collections.abc import Mapping
from typing import Any, NoReturn, get_args

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from jsvd.job.resources import ResourceType
from jsvd.policy.schema import ENGINE_TYPES, Holds, PolicyFile
from jsvd.policy.setup import Builder, Setup

_Json = dict[str, Any]


class _Generator(GenerateJsonSchema):
    def nullable_schema(self, schema: Any) -> _Json:
        return self.generate_inner(schema["schema"])  # TOML has no null

    def default_schema(self, schema: Any) -> _Json:
        """A default is shown only if it is also how one would write the value."""
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        return inner | {"default": default} if type(default) in (bool, int, str) else inner

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Asked(Exception):
    """Carries the model of a built-in rule's options."""


class _Probe(Setup):
    """A built-in rule begins by asking for its options, and so tells what they are."""

    def __init__(self) -> None:
        pass

    def options(self, model: type[BaseModel]) -> NoReturn:
        raise _Asked(model)


def options_of(build: Builder) -> Any:
    try:
        build(_Probe())
    except _Asked as asked:
        return asked.args[0]
    raise TypeError("a built-in rule must begin with setup.options()")


def json_schema(builtins: Mapping[str, Builder]) -> _Json:
    fields = PolicyFile.model_fields.items()
    tables = {key: one.shape for key, field in fields for one in field.metadata if isinstance(one, Holds)}
    options = {f"use {name}": options_of(build) for name, build in builtins.items()}
    shapes = {"": PolicyFile, **tables, **options}
    found, top = TypeAdapter.json_schemas(
        [(key, "validation", TypeAdapter(shape)) for key, shape in shapes.items()],
        schema_generator=_Generator,
    )
    schemas = {key: schema for (key, _), schema in found.items()}
    models = top["$defs"]
    file = models.pop(PolicyFile.__name__)
    file["properties"] |= {key: schemas[key] for key in tables}
    _allow_short_resources(models["ResourceSettings"], file["properties"]["resources"])
    rule = models["RuleSettings"]
    rule["properties"]["use"]["anyOf"] = [{"enum": list(builtins)}, {"pattern": ":"}]
    rule["allOf"] = [
        {
            "if": {"properties": {"use": {"const": name}}, "required": ["use"]},
            "then": {"properties": {"with": schemas[f"use {name}"]}},
        }
        for name in builtins
    ]
    about = {"title": "jsvd policy", "description": "A policy of jsvd, or a file that one includes."}
    return {"$schema": _Generator.schema_dialect, **file, **about, "$defs": models}


def _allow_short_resources(model: _Json, table: _Json) -> None:
    """A resource may be only its type, and a type may be written as `qconf -sc` does."""
    names = [*get_args(ResourceType), *ENGINE_TYPES]
    kind = model["properties"]["type"] = {"enum": names + [name.upper() for name in names]}
    table["additionalProperties"] = {"anyOf": [kind, table["additionalProperties"]]}
