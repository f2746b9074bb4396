"""Flags made from a settings class, so that each setting is declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_origin

from cyclopts import Parameter

from collector.settings.base import BaseSettings

Command = TypeVar("Command", bound=Callable[..., Any])


def flags_from(model: type[BaseSettings], *only: str) -> Callable[[Command], Command]:
    """Give a command one flag for each field, or each one named. Those typed arrive in its `**flags`.

    Values arrive as text, for `model.parse`: flags, files and Python then share one validation.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [param for param in signature.parameters.values() if param.kind is not param.VAR_KEYWORD]
        # A class's own fields first: they matter more than those it inherits.
        names = only or dict.fromkeys([*inspect.get_annotations(model), *model.model_fields])
        added = [_parameter(model, name) for name in names if name in model.model_fields]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ = {param.name: param.annotation for param in own + added}
        return command

    return decorate


def _parameter(model: type[BaseSettings], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    text = field.description or ""
    switch = field.annotation is bool
    many = get_origin(field.annotation) is list
    if field.default and not switch and not field.is_required():
        text += f" [default: {','.join(map(str, field.default)) if many else field.default}]"
    kind: Any = bool if switch else list[str] if many else str
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, Parameter(help=text, show_default=False, json_list=False)],
    )
