"""Fills the templates. In HTML every value is escaped."""

import base64
import math
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape


def number(value: float, digits: int = 3, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", "\u2212") if math.isfinite(value) else "n/a"


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "count": "{:,}".format}
    return environment.get_template(template).render(**values)
