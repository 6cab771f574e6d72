"""Turns Markdown into the body of a man page."""

import re
from collections.abc import Callable, Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from packager.tools import BuildError

_PARSER = MarkdownIt("commonmark").enable("table")
# groff would print these as typographic signs, which cannot be pasted into a shell.
_ESCAPES = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti"}


def escape(text: str) -> str:
    """Text that roff prints as it is."""
    text = "".join(_ESCAPES.get(one, one if one.isascii() else f"\\[u{ord(one):04X}]") for one in text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def literal(text: str) -> list[str]:
    """Lines that keep their breaks and spaces."""
    return [".IP", ".EX", escape(text.rstrip("\n")), ".EE"]


class Converter:
    """`page_of` gives the man page for a link's target, such as jsvd-policy(5), or None."""

    def __init__(self, page_of: Callable[[str], str | None]) -> None:
        self._page_of = page_of

    def document(self, markdown: str) -> list[str]:
        return [
            line for node in SyntaxTreeNode(_PARSER.parse(markdown)).children for line in self._block(node)
        ]

    def _block(self, node: SyntaxTreeNode) -> Iterator[str]:
        match node.type:
            case "heading" if node.tag == "h1":
                yield ".SH DESCRIPTION"
            case "heading":
                yield from (".SH" if node.tag == "h2" else ".SS", self._inline(node))
            case "paragraph":
                yield from (".PP", self._inline(node))
            case "fence" | "code_block":
                yield from literal(node.content)
            case "bullet_list" | "ordered_list":
                for item in node.children:
                    yield f".IP {item.info}. 4" if node.type == "ordered_list" else r".IP \(bu 2"
                    yield self._inline(item.children[0])
                    yield from self._indented(item.children[1:])
            case "blockquote":
                yield from self._indented(node.children)
            case "table":
                yield from self._table(node)
            case "html_block" | "hr":
                pass
            case _:
                raise BuildError(f"A man page cannot show Markdown's {node.type}: add it to {__file__}.")

    def _indented(self, nodes: list[SyntaxTreeNode]) -> Iterator[str]:
        if nodes:
            yield from (".RS", *(line for node in nodes for line in self._block(node)), ".RE")

    def _table(self, table: SyntaxTreeNode) -> Iterator[str]:
        """As a list, since cells of prose do not fit side by side in 80 columns."""
        head, *rows = (
            [self._inline(cell) for cell in row.children] for part in table.children for row in part.children
        )
        yield from (".PP", rf"\fI{' / '.join(filter(None, head))}\fR")
        for first, *others in rows:
            yield from (".TP", first or r"\&")
            for title, cell in zip(head[1:], others, strict=True):
                if cell:
                    yield from (rf"\fI{title}:\fR {cell}" if len(others) > 1 else cell, ".br")

    def _inline(self, node: SyntaxTreeNode) -> str:
        inner = "".join(map(self._inline, node.children))
        match node.type:
            case "text" | "html_inline":
                return escape(node.content)
            case "code_inline":
                return rf"\fB{escape(node.content)}\fR"
            case "softbreak" | "hardbreak":
                return " "
            case "strong":
                return rf"\fB{inner}\fR"
            case "em":
                return rf"\fI{inner}\fR"
            case "link" if page := self._page_of(str(node.attrs["href"])):
                return f"{inner} [{escape(page)}]"
        return inner
