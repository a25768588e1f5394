"""Sphinx's settings for `./run docs`, which fails on a broken link or anchor."""

import re
from pathlib import Path

project = html_title = "PPSR"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "clients/python/README.md", "clients/js/README.md"]
myst_heading_anchors = 4
highlight_language = "none"
smartquotes = False

html_theme = "furo"
html_show_copyright = html_copy_source = html_use_index = False


def add_sidebar(app, page, source):
    """The sidebar follows index.md, so the pages stay plain Markdown. A page not in it fails."""
    if page != root_doc:
        return
    source[0] += "\n```{toctree}\n:hidden:\ndocs/index\n```\n"
    for section in Path(__file__).with_name("index.md").read_text().split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        links = re.findall(r"^- \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE)
        entries = "\n".join(f"{title} <docs/{path}>" for title, path in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{entries}\n```\n"


def setup(app):
    app.connect("source-read", add_sidebar)
