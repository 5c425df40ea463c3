"""Loading the settings: a flag, else INGEST_<NAME>, else ingest.toml, else the default."""

import difflib
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from common.errors import Refused, suggestion
from runtime.settings import SETTINGS_FILE, Settings
from runtime.settings_file import read_settings_file

FILE_VARIABLE = "INGEST_CONFIG"
_PREFIX = "INGEST_"


def load_settings(flags: Mapping[str, Any] | None = None, *, form: bool = False) -> Settings:
    """`flags` has settings by name, and None for one that was not given.

    With `form`, they are the fields of a form in Prefect, and messages say so.
    """
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    file = Path(os.environ.get(FILE_VARIABLE) or SETTINGS_FILE).absolute()
    if file.exists() or os.environ.get(FILE_VARIABLE):
        values = read_settings_file(file)
        origins = dict.fromkeys(values, str(file))
    for variable, text in os.environ.items():
        if variable.startswith(_PREFIX) and variable != FILE_VARIABLE and text:
            name = variable.removeprefix(_PREFIX).lower()
            if name in Settings.model_fields:
                values[name], origins[name] = text, variable
            elif meant := _nearly(name):
                logging.getLogger("ingest").warning(
                    f"{variable} is no setting and is ignored. Did you mean {meant}?"
                )
    configured_source = values.get("source")
    for name, value in (flags or {}).items():
        if value is not None:
            values[name] = value
            origins[name] = "The form" if form else "--" + name.replace("_", "-")
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise Refused("\n".join(_explain(each, origins) for each in error.errors())) from None
    settings._origins = origins
    settings._configured_source = str(configured_source) if configured_source else None
    return settings


def _nearly(name: str) -> str | None:
    """The variable that was probably meant. Others use our prefix too, such as Kubernetes."""
    stem = re.sub(r"_(url|uri|dir|folder|path|file)$", "", name).replace("database", "db")
    known = [*Settings.model_fields, "config"]
    close = [
        each for word in (name, stem) for each in difflib.get_close_matches(word, known, 1, 0.8)
    ]
    return _PREFIX + close[0].upper() if close else None


def _explain(problem: Mapping[str, Any], origins: Mapping[str, str]) -> str:
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        hint = suggestion(name.lower(), Settings.model_fields)
        return f"{origins[name]}: there is no setting {name}.{hint} `ingest config` lists them."
    return f"{origins[name]}: {name}: {problem['msg'].removeprefix('Value error, ')}."
