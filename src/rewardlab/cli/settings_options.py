"""Makes a command's options from a settings class, so that no name or default is typed twice."""

from collections.abc import Callable, Iterator
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic.fields import FieldInfo

from rewardlab.cli.options import option
from rewardlab.core.settings import Settings, with_keywords


def options_of(settings: type[Settings]) -> Callable[[Any], Any]:
    """Turn a command's `**keywords` into an option for each field that has a description.

    An option that the user leaves out is None.
    """

    def decorate(command: Any) -> Any:
        own = signature(command)
        named = own.replace(parameters=list(own.parameters.values())[:-1])
        fields = [each for each in settings.model_fields.items() if each[1].description]
        command.__signature__ = with_keywords(named, (_parameter(*each) for each in fields))
        return command

    return decorate


def _parameter(name: str, field: FieldInfo) -> Parameter:
    parts = list(_parts(field.annotation))
    kind = next((each for each in (bool, int, float, Path) if each in parts), str)
    choices = "|".join(each for each in parts if isinstance(each, str))
    default = field.default is not None and str(field.default).lower()
    declared = option(help=str(field.description), default=default, metavar=choices or None)
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, declared]
    )


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for each in get_args(annotation):
        yield from _parts(each)
