"""The readable text of an HTML page, under its headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

from bs4 import BeautifulSoup, Tag
from bs4.element import PageElement, PreformattedString

from confide.corpora.passages import Block, sentences

_NOT_CONTENT = "script, style, template, noscript, svg, select, nav, title, [role=navigation], a.headerlink"
# A page of questions and answers often puts each question in one of the last two.
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)} | {"summary": 7, "dt": 7}
_BLOCKS = {
    *_HEADING_LEVELS,
    *re.findall(r"\w+", "html body main article section header footer aside div p pre blockquote address hr form"),
    *re.findall(r"\w+", "ul ol li dl dd details figure figcaption table caption tr td th"),
}


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Section:
    headings: tuple[Heading, ...]  # the outermost first
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    title: str | None
    url: str | None
    sections: list[Section]


def parse_page(html: str) -> Page:
    soup = BeautifulSoup(f"<body>{html}", "lxml")  # the tag says that even a bare address is markup
    title, canonical = soup.title and _text(soup.title), soup.select_one("link[rel=canonical][href]")
    content = soup.select_one("main, [role=main]") or soup
    for tag in content.select(_NOT_CONTENT):
        tag.extract()
    if content is soup:
        for tag in soup.select("header, footer"):
            if not (tag.find_parent(["article", "section", "blockquote"]) or tag.h1):
                tag.extract()
    for tag in content.find_all([*_BLOCKS, "br"]):  # or the words on either side would run together
        tag.insert_before(" ")
        tag.insert_after(" ")
    sections = [Section(())]
    for each in _contents(content):
        if isinstance(each, Heading):
            sections.append(Section((*(above for above in sections[-1].headings if above.level < each.level), each)))
        else:
            sections[-1].blocks.append(each)
    return Page(title or None, str(canonical["href"]) if canonical else None, sections)


def _contents(parent: Tag) -> Iterator[Heading | Block]:
    for is_block, children in groupby(parent.children, _is_block):
        nodes = [each for each in children if not isinstance(each, PreformattedString)]  # comments, the doctype
        if not is_block:
            yield _sentences("".join(each.get_text() for each in nodes))
            continue
        for tag in (each for each in nodes if isinstance(each, Tag)):
            if tag.name in _HEADING_LEVELS and not tag.find(["p", "ul", "ol", "dd"]):  # as it has if left unclosed
                yield from [Heading(_HEADING_LEVELS[tag.name], _text(tag))] if _text(tag) else []
            elif tag.name in ("ul", "ol") and not tag.find(list(_HEADING_LEVELS)):
                yield _list(tag)
            elif tag.name == "table" and tag.th and not tag.find([*_HEADING_LEVELS, "table"]):
                yield _table(tag)
            else:
                yield from _contents(tag)


def _is_block(node: PageElement) -> bool:
    return isinstance(node, Tag) and (node.name in _BLOCKS or node.find(list(_BLOCKS)) is not None)


def _list(tag: Tag) -> Block:
    """Steps keep their numbers."""
    start = str(tag.get("start", ""))
    block: Block = []
    items = (each for each in tag.children if each.get_text().strip())
    for number, item in enumerate(items, int(start) if start.isdecimal() else 1):
        parts = _contents(item) if isinstance(item, Tag) else [_sentences(item.get_text())]
        first, *rest = [each for part in parts if isinstance(part, list) for each in part] or [""]
        block += [f"{number}. {first}" if tag.name == "ol" else first, *rest]
    return list(filter(None, block))


def _table(tag: Tag) -> Block:
    """A row becomes a sentence that names its columns, since it may land in a passage without the header."""
    rows = [row.find_all(["th", "td"]) for row in tag.find_all("tr")]
    has_header = len(rows) > 1 and all(cell.name == "th" for cell in rows[0])
    names = [_text(cell) for cell in rows.pop(0)] if has_header else []
    lines = (
        "; ".join(f"{name}: {text}" if name else text for name, text in zip_longest(names, map(_text, row)) if text)
        for row in rows
    )
    return [each for line in (_text(tag.caption) if tag.caption else "", *lines) for each in _sentences(line)]


def _sentences(text: str) -> Block:
    """A passage is one line, so an item or a cell needs a full stop to part it from the next."""
    text = text.strip()
    is_address = "/" in text.rpartition(" ")[2]
    return sentences(f"{text}." if text[-1:].isalnum() and not is_address else text)


def _text(tag: Tag) -> str:
    return " ".join(tag.get_text().split())
