"""Fills a report's template. Every value is escaped unless the template marks it safe."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader


def render_report(template: Path, **values: Any) -> str:
    loader = FileSystemLoader([template.parent, Path(__file__).parent])
    return Environment(loader=loader, autoescape=True).get_template(template.name).render(values)
