"""The config's JSON Schema, in which the string that follows a key in the source is its description.

pydantic can read those strings itself, but does so on import, which would add a tenth of a second to every command.
"""

import ast
import contextlib
import functools
import inspect
import itertools
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from ci_prof.config.schema import Config
from ci_prof.sections.values import Section


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_Described)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


class _Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated, section = super().model_schema(schema), schema["cls"]
        for owner in (each for each in section.__mro__ if issubclass(each, Section)):
            for name, description in _descriptions(owner).items():
                key = section.model_fields[name].alias or name
                generated["properties"][key].setdefault("description", description)
        return generated


@functools.cache
def _descriptions(section: type[Section]) -> dict[str, str]:
    body: list[ast.stmt] = []
    # A class that `with_keys` made has no source.
    with contextlib.suppress(OSError):
        body = getattr(ast.parse(inspect.getsource(section)).body[0], "body", [])
    found = {}
    for pair in itertools.pairwise(body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found
