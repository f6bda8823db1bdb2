"""A report as an HTML fragment, for a notebook."""

import html
from collections.abc import Iterable

from agent_dlc.render.blocks import Block, Bullets, Heading, Report, Table, Text, cell, printable

_STYLES = {
    "good": "color:#2da44e",
    "bad": "color:#e5534b;font-weight:bold",
    "unsure": "color:#bf8700",
    "quiet": "opacity:.7",
    "strong": "font-weight:bold",
}


def to_html(report: Report) -> str:
    # The classes keep Jupyter from typesetting the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_block, report))}</div>'


def _block(block: Block) -> str:
    match block:
        case Heading(text, tone):
            return _element("h4", Text(text, tone))
        case Text():
            return _element("p", block)
        case Bullets(items):
            return f"<ul>{''.join(_element('li', item) for item in items)}</ul>"
        case Table(header, rows):
            body = "".join(_row("td", row) for row in rows)
            return f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def _row(tag: str, cells: Iterable[Text | str]) -> str:
    return f"<tr>{''.join(_element(tag, value) for value in cells)}</tr>"


def _element(tag: str, value: Text | str) -> str:
    text = cell(value)
    return f'<{tag} style="text-align:left;{_STYLES.get(text.tone, "")}">{html.escape(printable(text.text))}</{tag}>'
