"""The runbook as HTML, with an anchor on each heading."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt
from markupsafe import Markup


def anchor(heading: str) -> str:
    """As GitHub makes it, so that a check's heading gives the check's name."""
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")


def to_html(text: str) -> Markup:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    tokens = markdown.parse(text)
    for token, following in pairwise(tokens):
        token.attrs.pop("style", None)
        if token.type == "heading_open":
            token.attrs["id"] = anchor(following.content)
        for child in token.children or ():
            # The manual's other pages are not served, and no page points outside the UI.
            if not str(child.attrs.get("href", "#")).startswith("#"):
                del child.attrs["href"]
    return Markup(markdown.renderer.render(tokens, markdown.options, {}))
