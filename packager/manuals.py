"""Makes the man pages: one for each command from its declaration, and one for each page of docs/."""

import re
from collections.abc import Iterator
from pathlib import Path

from docs.reference import Command, commands, commands_page
from packager.roff import Converter, escape, literal
from packager.tools import SOURCE, run

# The pages that are not jsvd-NAME(7). docs/commands.md is left out, since each command has its own page.
_NAMES = {
    "submitters": "qwhy.1",
    "handshake": "jsvshim.8",
    "policy": "jsvd-policy.5",
    "settings": "jsvd-settings.5",
    "commands": "jsvd.1",
}


def man_pages(version: str) -> dict[str, str]:
    """The text of each page, by its file name."""
    documents = {_file_of(path): path for path in _in_reading_order() if path.stem != "commands"}
    pages = {name: list(_document(name, path)) for name, path in documents.items()}
    main, *others = commands()
    reference = commands_page()
    for command in others:
        see_also = escape(_see_also(command, reference))
        pages[_file_of_command(command)] = [*_command(command, others), ".SH SEE ALSO", see_also]
    pages["jsvd.1"] = [
        *_command(main, others),
        *_list("THE MANUAL", {_cited(name): _title(path) for name, path in documents.items()}),
    ]
    return {name: "\n".join([*_head(name, version), *lines, ""]) for name, lines in pages.items()}


def _in_reading_order() -> list[Path]:
    """The index, and then the pages as it lists them."""
    index = (SOURCE / "docs/README.md").read_text()
    return sorted(SOURCE.glob("docs/*.md"), key=lambda path: (index.find(f"]({path.name})"), path))


def _file_of(document: Path) -> str:
    return _NAMES.get(document.stem, f"jsvd-{document.stem}.7")


def _file_of_command(command: Command) -> str:
    return f"{command.name.replace(' ', '-')}.1"


def _cited(name: str) -> str:
    return f"{name[:-2]}({name[-1]})"


def _page_of(link: str) -> str | None:
    if link.startswith("commands.md#"):
        return f"{link.partition('#')[2]}(1)"
    found = re.match(r"([\w-]+\.md)(#|$)", link)
    return _cited(_file_of(Path(found[1]))) if found else None


_MARKDOWN = Converter(_page_of)


def _title(document: Path) -> str:
    return document.read_text().partition("# ")[2].partition("\n")[0].replace("`", "")


def _head(name: str, version: str) -> list[str]:
    """With no hyphenation, which would split names and paths."""
    return [
        f'.TH {escape(name[:-2].upper())} {name[-1]} "" "jsvd {version}" "jsvd manual"',
        ".nr HY 0",
        ".nh",
        ".ad l",
    ]


def _document(name: str, path: Path) -> Iterator[str]:
    yield from (".SH NAME", rf"{escape(name[:-2])} \- {escape(_title(path))}")
    if name == "qwhy.1":
        yield from (".SH SYNOPSIS", ".nf", escape(run("sh", SOURCE / "qwhy", "--help").rstrip()), ".fi")
    yield from _MARKDOWN.document(path.read_text())
    yield from (".SH SEE ALSO", "jsvd(1)")


def _command(command: Command, others: list[Command]) -> Iterator[str]:
    yield from (".SH NAME", rf"{escape(_file_of_command(command)[:-2])} \- {_prose(command.summary)}")
    yield from (".SH SYNOPSIS", escape(command.usage), ".SH DESCRIPTION")
    for paragraph in command.paragraphs:
        yield from literal(paragraph.text) if paragraph.preformatted else (".PP", _prose(paragraph.text))
    yield from _list("OPTIONS", dict(command.options))
    below = [one for one in others if one.name.startswith(f"{command.name} ")]
    yield from _list("COMMANDS", {_cited(_file_of_command(one)): one.summary for one in below})


def _see_also(command: Command, reference: str) -> str:
    """The pages that its part of the reference links to."""
    section = reference.partition(f"\n## {command.name}\n")[2].partition("\n## ")[0]
    return ", ".join(["jsvd(1)", *filter(None, map(_page_of, re.findall(r"\]\((.*?)\)", section)))])


def _list(heading: str, items: dict[str, str]) -> Iterator[str]:
    if items:
        yield f".SH {heading}"
    for term, text in items.items():
        yield from (".TP", rf"\fB{escape(term)}\fR", _prose(text))


def _prose(text: str) -> str:
    """Help is plain text, not Markdown, but it too puts commands between backquotes."""
    parts = escape(" ".join(text.split())).split(escape("`"))
    return "".join(rf"\fB{part}\fR" if index % 2 else part for index, part in enumerate(parts))
