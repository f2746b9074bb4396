"""NeMo Gym's prompt template: `system` and `user` texts with {field} places."""

from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Self

from collector.errors import SettingsError, did_you_mean
from collector.jsonio import Json
from collector.settings.sources import read_yaml

_ROLES = ("system", "user")
_BRACES = "Write a literal brace twice, as in \\boxed{{}}"


@dataclass(frozen=True)
class Template:
    texts: dict[str, str]

    @classmethod
    def load(cls, path: Path) -> Self:
        given = {key: text for key, text in read_yaml(path).items() if text is not None}
        for key, text in given.items():
            if key not in _ROLES:
                hint = did_you_mean(key, _ROLES) or " A template has `user`, and may have `system`."
                raise SettingsError(f"{path}: no such key as {key}.{hint}")
            if not isinstance(text, str):
                raise SettingsError(f'{path}: {key} must be text. Put it in quotes: {key}: "{{question}}"')
            try:
                names = [name for _, name, _, _ in Formatter().parse(text) if name is not None]
            except ValueError as error:
                raise SettingsError(f"{path}, {key}: {error}. {_BRACES}.") from None
            if any(not name or name.isdigit() or "." in name for name in names):
                raise SettingsError(f"{path}, {key}: each {{place}} must name a key of the row. {_BRACES}.")
        if not given.get("user"):
            raise SettingsError(f'{path} has no `user` text. Add one, such as: user: "{{question}}"')
        return cls({role: given[role] for role in _ROLES if role in given})

    def fill(self, row: Json) -> list[Json]:
        try:
            return [{"role": role, "content": text.format_map(row)} for role, text in self.texts.items()]
        except KeyError as error:
            raise ValueError(f"it has no {error}, which --prompt-config asks for. {_BRACES}") from None
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"it does not fit --prompt-config ({error}). {_BRACES}") from None
