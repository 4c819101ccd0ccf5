"""A user's documents as passages: text, Markdown, HTML, and tables with one document in each row."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

from confide.conversation import ConfideError
from confide.corpora.html_page import Page, parse_page
from confide.corpora.passages import pack
from confide.corpora.rows import JSON_SUFFIXES, TABLE_SUFFIXES, Row, field_name, read_rows, read_text

TEXT_COLUMNS = ("text", "body", "content", "answer")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?!\n)(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_MARKDOWN = MarkdownIt("commonmark").enable("table")
_PLAIN_TEXT = MarkdownIt("zero").enable("list")


@dataclass(frozen=True)
class Articles:
    passages: list[dict[str, str]]
    files: int
    skipped: dict[str, str]  # each file that gave no passage, and why


def read_articles(path: Path) -> Articles:
    if not path.exists():
        raise ConfideError(f"there is no file or folder {path}")
    files = dict(_visible_files(path, "")) if path.is_dir() else {path.name: path}
    passages, skipped = list[dict[str, str]](), dict[str, str]()
    for name, file in files.items():
        if not (read := READERS.get(file.suffix.lower())):
            skipped[name] = "not a kind of file that Confide reads"
            continue
        try:
            found = [passage for page in read(file) for passage in _passages(page, file, name)]
        except RecursionError:
            raise ConfideError(f"{file} is nested too deeply; are its tags closed?") from None
        if not found:
            skipped[name] = "it has no text"
        passages += found
    if not passages:
        raise ConfideError(f"{path} has no text in a file that ends in {', '.join(READERS)}")
    return Articles(passages, len(files) - len(skipped), skipped)


def _visible_files(folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    """A link to a folder is not followed, since it may lead in a circle. It is reported as skipped."""
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and not path.is_symlink():
            yield from _visible_files(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name, path


def _passages(page: Page, file: Path, name: str) -> Iterator[dict[str, str]]:
    tops = {each.text for section in page.sections for each in section.headings if each.level == 1}
    top = tops.pop() if len(tops) == 1 else ""
    title = page.title or top or re.sub(r"[-_\s]+", " ", file.stem).strip().capitalize()
    if top and title.lower().startswith(top.lower()):
        title = top  # the rest is the name of the site
    for section in page.sections:
        titles = dict.fromkeys([title, *(each.text for each in section.headings)])
        for text in pack(section.blocks):
            yield {"title": ": ".join(titles), "text": text, "url": page.url or name}


def _text_pages(path: Path) -> list[Page]:
    return [parse_page(_PLAIN_TEXT.render(read_text(path)))]


def _html_pages(path: Path) -> list[Page]:
    return [parse_page(read_text(path))]


def _markdown_pages(path: Path) -> list[Page]:
    text, fields = read_text(path).replace("\xa0", " "), {}  # a pasted no-break space would hide a heading
    if match := _FRONT_MATTER.match(text):
        try:
            found = yaml.load(match[1], yaml.BaseLoader)  # every value stays text, even "No" and "2024"
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = text.count("\n", 0, match.start(1)) + 1 + (mark.line if mark else 0)
            raise ConfideError(
                f"{path}, line {line}: the front matter is not YAML; is a colon not in quotes?"
            ) from None
        if isinstance(found, dict):  # otherwise it is text between two rules
            text, fields = text[match.end() :], {field_name(key): value for key, value in found.items()}
    return [_described(text, Row(path, 1, fields))]


def _row_pages(path: Path) -> list[Page]:
    pages = []
    for row in read_rows(path, TEXT_COLUMNS):
        pages.append(page := _described(row.text(*TEXT_COLUMNS), row))
        if not any(any(section.blocks) for section in page.sections):
            row.refuse("the text is only markup or a heading")
    return pages


def _described(markdown: str, about: Row) -> Page:
    """Markdown may hold HTML, which is what a help desk's export has."""
    page = parse_page(_MARKDOWN.render(markdown))
    title, url = about.optional("title", "question"), about.optional("url", "link", "permalink")
    return replace(page, title=" ".join(title.split()) if title else page.title, url=url or page.url)


READERS: dict[str, Callable[[Path], list[Page]]] = {
    ".txt": _text_pages,
    **dict.fromkeys((".md", ".markdown"), _markdown_pages),
    **dict.fromkeys((".html", ".htm"), _html_pages),
    **dict.fromkeys((*TABLE_SUFFIXES, *JSON_SUFFIXES), _row_pages),
}
