"""Picks values out of the XML of qstat, qhost and qquota.

The engine copies the bytes of a job's name into its XML, so one user could stop a strict parser.
"""

from __future__ import annotations

import html
import re


def elements(tag: str, text: str) -> list[str]:
    """What lies between `<tag` and `</tag>`, for each such element."""
    return re.findall(rf"<{tag}\b(.*?)</{tag}>", text, re.DOTALL)


def fields(element: str) -> dict[str, str]:
    """The text of each child that has no attributes."""
    return {tag: html.unescape(text) for tag, text in re.findall(r"<([\w-]+)>([^<]*)</\1>", element)}


def attributes(tag: str) -> dict[str, str]:
    return {name: html.unescape(text) for name, _, text in re.findall(r"""(\w+)=(['"])(.*?)\2""", tag)}
