import asyncio
import csv
import io
import json
import random
import shutil
import tarfile
import zipfile

import pytest

from cluster.main import main
from confide.bundle import Bundle
from confide.config import load_config
from confide.conversation import Chat, ConfideError, Message, Sampling, collect
from confide.corpora import read_corpus
from confide.corpora.articles import read_articles
from confide.corpora.downloads import FILES, download
from confide.corpora.passages import MAX_WORDS
from confide.corpora.reply_sheet import sheet_replies
from confide.corpora.rows import read_rows
from confide.pipeline import labelling
from confide.pipeline.approved import ApprovedReplies, ApprovedSettings
from confide.pipeline.listener import local_analyzer
from confide.storage import data_home
from tests.conftest import DOCS
from tests.mock_server import file_server

TUTORIAL = DOCS / "tutorial"
WORDS = ["parcel", "café", "£3.50", "a,b", "c;d", '"quoted"', "it's", "x|y", "😀", "reply", "sep=;"]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def table_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def chat(*texts, **sampling):
    messages = (Message("assistant" if at % 2 else "user", text) for at, text in enumerate(texts))
    return Chat(tuple(messages), sampling=Sampling(**sampling))


def passages(tmp_path, name, content):
    return [tuple(each.values()) for each in read_articles(save(tmp_path / name, content)).passages]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    first, second = (str(tmp_path_factory.mktemp("shop")) for _ in range(2))
    assert main(["index", "replies", str(TUTORIAL / "replies.csv"), "--out", first]) == 0
    assert main(["index", "knowledge", str(TUTORIAL / "articles"), "--bundle", first, "--out", second]) == 0
    return local_analyzer(Bundle.open(second))


@pytest.mark.parametrize("seed", range(60))
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, seed):
    draw = random.Random(seed)
    columns = draw.sample(["id", "example_message"], draw.randint(0, 2))
    columns.insert(draw.randint(0, len(columns)), "reply")
    records = [
        {name: draw.choice([" ", "\n", "\t"]).join([f"{at}", *draw.choices(WORDS, k=4)]) for name in columns}
        for at in range(draw.randint(1, 6))
    ]
    delimiter, ending = draw.choice(",;\t"), draw.choice(["\n", "\r\n", "\r"])
    spell = draw.choice([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "])
    padding = [""] * draw.randint(0, 2)
    rows = [[*map(spell, columns), *padding], *([*record.values(), *padding] for record in records)]
    for _ in range(draw.randint(0, 3)):
        rows.insert(draw.randint(0, len(rows)), [""] * draw.choice([0, len(columns + padding)]))
    rows[:0] = [["Approved replies, March; final"]] * draw.randint(0, 2)
    text = io.StringIO()
    text.write(draw.choice(["", f"sep={delimiter}\n"]))
    quoting = draw.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerows(rows)
    path = save(tmp_path / "sheet.csv", draw.choice(["", "\ufeff"]) + text.getvalue().replace("\n", ending))
    expected = [{"id": f"row-{at}", "text": each.pop("reply")} | each for at, each in enumerate(records, 1)]
    assert sheet_replies(path) == expected


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "md", "html", "txt"])
def test_any_text_is_read_or_refused_and_never_crashes_a_reader(tmp_path, suffix):
    pieces = ["text", "title", "\n", "\n", ",", ";", '"', "{", "}", ":", "---\n", "# ", "1. ", "- ", "|", " ", "é", "["]
    pieces += [
        '{"text": "a"}',
        *(f"<{end}{tag}>" for tag in ("ol", "li", "table", "tr", "th", "h1") for end in ("", "/")),
    ]
    draw, outcomes = random.Random(0), set()
    for _ in range(250):
        path = save(tmp_path / f"any.{suffix}", "".join(draw.choices(pieces, k=draw.randint(0, 14))))
        try:
            assert all(each["title"] and each["text"] for each in read_articles(path).passages)
            outcomes.add("read")
        except ConfideError as error:
            assert path.name in str(error)
            outcomes.add("refused")
    assert "refused" in outcomes and (suffix in ("csv", "jsonl") or "read" in outcomes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Title\n\nid,reply\na,One\nb,Two\na,Three\n", "line 6: the id a is used twice, first on line 4"),
        ('id,reply\na,"One\nmore"\nb,\n', "line 4: the reply is missing"),
        ("id,answer\na,One\n", "there is no reply; the row has id, answer"),
        ("id,reply\na,One, two\n", "line 2: it has 3 cells"),
        ('id,reply\na,"One\nb,Two\n', "line 2: this is not CSV"),
        ("id,reply\na,One\nid,reply\n", "line 3: the header is here a second time"),
        ("reply\nOne\nCafé\n".encode("cp1252"), "not UTF-8 text, at line 3"),
        ("reply\nOne\n".encode("utf-16"), "not UTF-8"),
        ("reply\nOne\n".encode("utf-16-le"), "not UTF-8"),
        ("reply\n", "is empty"),
    ],
)
def test_a_bad_sheet_is_refused_by_line_and_writes_nothing(confide, tmp_path, content, cause):
    sheet = save(tmp_path / "sheet.csv", content)
    assert cause in confide("index", "replies", sheet, "--out", tmp_path / "out", fails=True)
    assert list(tmp_path.iterdir()) == [sheet]


def test_a_sheet_of_one_column_keeps_its_commas(tmp_path):
    assert sheet_replies(save(tmp_path / "a.csv", "Reply\nYes, of course\n"))[0]["text"] == "Yes, of course"


def test_an_example_leads_to_its_reply_among_rows_that_have_none(confide, tmp_path):
    rows = "id,reply,example_message\na,Sorry about your parcel.,\nb,Press 7.,My parcel is lost\nc,Press 8.,Any jobs?\n"
    summary = confide("index", "replies", save(tmp_path / "sheet.csv", rows), "--out", tmp_path / "out")
    assert (summary["replies"], summary["examples"]) == (3, 2)
    bundle = Bundle.open(tmp_path / "out")
    assert bundle.part("replies").data == {"sheet.csv": "your own"}
    found = asyncio.run(local_analyzer(bundle).analyze(chat("You lost my parcel"))).retrieved
    assert [each.id for each in found] == ["b", "a", "c"]
    assert "already exists" in confide("index", "replies", tmp_path / "sheet.csv", "--out", bundle.folder, fails=True)


def test_approved_replies_are_whole_and_the_fallback_follows_a_change_of_subject(shop):
    bank = {each["id"]: each["text"] for each in sheet_replies(TUTORIAL / "replies.csv")}
    respond = ApprovedReplies(shop.analyze, ApprovedSettings(fallback="Ask the team.")).respond
    reply = asyncio.run(collect(respond(chat("How long is the warranty?", max_tokens=1, stop=(",",)))))
    assert (reply.text, reply.trace.knowledge, reply.finish.reason) == (bank["damage-11"], None, "stop")
    later = chat("I forgot my password", bank["account-01"], "Who won the World Cup in 2018?")
    assert asyncio.run(collect(respond(later))).text == "Ask the team."
    with pytest.raises(ConfideError, match="fallback"):
        load_config(ApprovedSettings, None, ["fallback= "])


def test_the_default_threshold_parts_the_shops_messages_from_others(shop):
    answered, right = {"shop": [], "personal": [], "unrelated": []}, 0
    for row in read_rows(TUTORIAL / "messages.csv"):
        best = asyncio.run(shop.analyze(chat(row.text("message")))).retrieved[0]
        answered[row.text("kind")].append(best.score >= ApprovedSettings().threshold)
        right += best.id in row.fields["right_ids"].split()
    assert sum(answered["shop"]) >= 44 and sum(answered["personal"] + answered["unrelated"]) <= 9 and right >= 28


def test_an_answer_cites_its_article(shop):
    found = asyncio.run(shop.analyze(chat("How long is the warranty?"))).knowledge
    assert found.source == "Damage and warranty: Warranty (https://shop.example/help/warranty)"


def test_markdown_keeps_its_words_and_loses_its_marks(tmp_path):
    text = (
        "\ufeff---\nTitle: 'No: really'\nurl: https://x.example/a\n---\nFirst **bold** [link](b.md).\n\n"
        "## Costs\n\n| Way | Price |\n|---|---|\n| Post | £3 |\n\n### Steps\n\nDo this:\n\n"
        "1. Pack\n   - well\n2. Post\n\n<!-- private -->\n\n##\xa0Code\n\n```\n# no heading\n```\n"
    )
    assert passages(tmp_path, "a.MD", text.replace("\n", "\r\n")) == [
        ("No: really", "First bold link.", "https://x.example/a"),
        ("No: really: Costs", "Way: Post; Price: £3.", "https://x.example/a"),
        ("No: really: Costs: Steps", "Do this: 1. Pack. well. 2. Post.", "https://x.example/a"),
        ("No: really: Code", "# no heading.", "https://x.example/a"),
    ]
    with pytest.raises(ConfideError, match=r"b\.md, line 3: the front matter is not YAML"):
        passages(tmp_path, "b.md", "---\nurl: a\ntitle: How to: return\n---\nText.")


def test_html_gives_its_content_and_not_its_frame(tmp_path):
    page = (
        "<!DOCTYPE html><head><title>Returns | Shop</title><link rel=canonical href=/r><style>p{}</style></head>"
        "<header>Sign in</header><nav>Home</nav><h1>Returns</h1><div>Free &amp; <b>eas</b>y,<br>always</div>"
        "<script>track()</script><details><summary>How?</summary><ol><li>Pack<li>Post</ol></details><footer>Legal"
    )
    assert passages(tmp_path, "a.html", page) == [
        ("Returns", "Free & easy, always.", "/r"),
        ("Returns: How?", "1. Pack. 2. Post.", "/r"),
    ]


def test_a_folder_gives_every_kind_of_file_and_reports_the_rest(confide, tmp_path):
    save(tmp_path / "help/sub/opening_hours.txt", "We open at *8*.\n")
    save(tmp_path / "help/faq.csv", "Our FAQ\nQuestion;Answer;Link\nFree?;<p>Yes, always.</p>;https://x.example\n")
    save(tmp_path / "help/more.jsonl", '{"Title": "Late", "body": "Tell us."}\n')
    for name in ("logo.png", "blank.md", ".git/notes.txt"):
        save(tmp_path / "help" / name, "" if name == "blank.md" else "Secret.")
    summary = confide("index", "knowledge", tmp_path / "help", "--out", tmp_path / "out")
    assert (summary["files"], list(summary["skipped"])) == (3, ["blank.md", "logo.png"])
    assert [tuple(row.fields.values()) for row in read_rows(tmp_path / "out/knowledge/passages.jsonl")] == [
        ("Free?", "Yes, always.", "https://x.example"),
        ("Late", "Tell us.", "more.jsonl"),
        ("Opening hours", "We open at *8*.", "sub/opening_hours.txt"),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_passages_hold_every_word_once_in_whole_sentences_under_their_heading(tmp_path, seed):
    draw = random.Random(seed)

    def sentence(longest):
        return " ".join(
            ["The", *draw.choices(["box", "e.g. Paris", "Dr. Who", "3.5"], k=draw.randint(1, longest)), "end."]
        )

    markdown, expected, lists = "", {}, []
    for heading in ("One", "Two", "Three"):
        blocks = []
        for _ in range(draw.randint(1, 4)):
            blocks.append(" ".join(sentence(30) for _ in range(draw.randint(1, 4))))
            lists.append("\n".join(f"{step}. {sentence(6)}" for step in range(1, 5)))
            blocks.append(f"Do this:\n\n{lists[-1]}")
        markdown += "\n\n".join([f"## {heading}", *blocks, ""])
        expected[f"Help: {heading}"] = " ".join(blocks).split()
    found = passages(tmp_path, "help.md", markdown)
    assert {name: " ".join(text for title, text, _ in found if title == name).split() for name in expected} == expected
    assert all(len(text.split()) <= MAX_WORDS and text.endswith("end.") for _, text, _ in found)
    assert all(any(" ".join(f"Do this: {steps}".split()) in text for _, text, _ in found) for steps in lists)


def test_an_endless_sentence_is_cut_and_not_lost(tmp_path):
    assert [len(text.split()) for _, text, _ in passages(tmp_path, "a.txt", "word " * 150)] == [50, 50, 50]


def test_labels_are_the_services_and_every_cell_stays_but_no_formula(confide, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "SHARD_SIZE", 2)
    messages = ["I got the job!", "", "=1+1", "My dog died.\nI miss him.", "I got the job!", "@all I am scared"]
    rows = "".join(f'-{at};x;"{text}";y;mine\r\n' for at, text in enumerate(messages))
    source, out = save(tmp_path / "in.csv", f"\ufeffTickets\r\n+No;;Said It;;Emotion\r\n{rows}"), tmp_path / "out.csv"
    assert "choose with --column" in confide("label", source, "--out", out, fails=True)
    summary = confide("label", source, "--column", "said it", "--out", out)
    assert (summary["rows"], summary["labelled"]) == (6, 5)
    header, *written = table_of(out)
    assert header == ["'+No", "", "Said It", "", "Emotion", *(f"predicted_{each}" for each in labelling.ADDED_COLUMNS)]
    for at, (text, row) in enumerate(zip(messages, written, strict=True)):
        assert row[:5] == [f"-{at}", "x", f"'{text}" if text.startswith(("=", "@")) else text, "y", "mine"]
        if not text:
            assert row[5:] == [""] * 4
            continue
        trace = asyncio.run(shop.analyze(chat(text)))
        assert row[5::2] == [trace.emotions[0].label, trace.topics[0].label]
        assert float(row[6]) == pytest.approx(trace.emotions[0].probability, abs=0.02)
    assert "already exists" in confide("label", source, "--out", source, fails=True)


def test_json_lines_and_plain_text_are_labelled(confide, tmp_path):
    records = [{"Text": "=I won!", "tags": {"a": [1]}}, {"extra": None, "Text": "Half \ud83d a pair"}]
    source = save(tmp_path / "in.jsonl", "".join(json.dumps(each) + "\n" for each in records))
    confide("label", source, "--out", tmp_path / "out.jsonl")
    written = [list(row.written) for row in read_rows(tmp_path / "out.jsonl")]
    assert [row[:-4] for row in written] == [list(each.items()) for each in records]
    confide("label", source, "--out", tmp_path / "out.csv")
    assert table_of(tmp_path / "out.csv")[0] == ["Text", "tags", "extra", *labelling.ADDED_COLUMNS]
    confide("label", save(tmp_path / "in.txt", 'text\n\n"Hi", you\n'), "--out", tmp_path / "lines.csv")
    assert [row[0] for row in table_of(tmp_path / "lines.csv")] == ["message", "text", '"Hi", you']


def test_corpora_are_listed_counted_and_found_damaged(confide, tmp_path, monkeypatch):
    shutil.copytree(data_home() / "wizard_of_wikipedia/topical_chat", tmp_path / "wizard_of_wikipedia/topical_chat")
    save(tmp_path / "blended_skill_talk/valid.json.xz", b"cut short")
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path))
    listed = {each["name"]: each for each in confide("data")["corpora"]}
    public = {name for name, each in listed.items() if each["licence"] != "the project's own"}
    assert {name for name in public if listed[name]["present"]} == {"topical-chat", "blended-skill-talk"}
    assert {name for name in listed if listed[name]["downloadable"]} == public
    (checked,) = confide("data", "check", "topical-chat")["corpora"]
    assert checked["reads"] and checked["counts"]["test"] == len(read_corpus("topical-chat", "test")) > 0
    assert "valid.json.xz is damaged" in confide("data", "check", fails=True)
    assert "confide data download swda" in confide("data", "check", "swda", fails=True)
    assert "no corpus is named" in confide("data", "check", "other", fails=True)


def packed(name, members):
    """An archive of the kind that the name says. A member that is text is a link to there."""
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in members.items():
                archive.writestr(path, content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in members.items():
            member = tarfile.TarInfo(path)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content) if member.size else None)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "name", ["wizard-of-wikipedia", "topical-chat", "personachat", "blended-skill-talk", "dailydialog", "newsgroups"]
)
def test_a_downloaded_corpus_reads_as_one_unpacked_by_hand(confide, tmp_path, monkeypatch, name):
    (expected,) = confide("data", "check", name)["corpora"]
    folder = data_home() / expected["folder"]
    files = {
        path.name: path.read_bytes() for path in folder.rglob("*.*") if "topical" not in str(path.relative_to(folder))
    }
    inner = {key: packed(".zip", {f"split/{key}": content}) for key, content in files.items()}
    for file in (url.rpartition("/")[2] for url in FILES[name]):
        members = {f"top/{key}.zip": each for key, each in inner.items()} if file.endswith(".zip") else files
        save(tmp_path / "site" / file, files.get(file) or packed(file, members))
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path / "data"))
    with file_server(tmp_path / "site") as url:
        download(name, url)
    assert confide("data", "check", name)["corpora"][0]["counts"] == expected["counts"]
    assert sum(each["present"] and each["downloadable"] for each in confide("data", "list")["corpora"]) == 1


@pytest.mark.parametrize("name", ["blended-skill-talk", "dailydialog"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, monkeypatch, name):
    file, outside = FILES[name][0].rpartition("/")[2], tmp_path / "outside"
    outside.mkdir()
    members = {"link": str(outside), "link/a": b"1", f"{outside}/b": b"1", "../../../../outside/c": b"1", "..": b"1"}
    archive = save(tmp_path / "site" / file, packed(file, members))
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path / "data"))
    with file_server(archive.parent) as url:
        folder = download(name, url)
    unpacked = folder / file.partition(".")[0]
    files = {path for path in tmp_path.rglob("*") if path.is_file() or path.is_symlink()} - {archive, folder / file}
    assert {path.parent for path in files} == {unpacked} and {"a", "b", "c"} <= {path.name for path in files}
    assert not any(path.is_symlink() for path in files)
    shutil.rmtree(unpacked)
    save(folder / file, archive.read_bytes()[:60])
    with pytest.raises(ConfideError, match="is damaged"):
        download(name, url)
    assert not unpacked.exists()
