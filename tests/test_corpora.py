import gzip
import lzma

import pytest

from confide.conversation import ConfideError, Message, Passage
from confide.corpora import CORPORA, empathetic_dialogues, read_corpus, read_exchanges, wikipedia, wizard_of_wikipedia
from tests.tiny import FOUR_TURNS, write

CSV = (
    "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
    'a,1,sad,"My cat_comma_ Tom,1,"He said_comma_ no,,\n'
    'a,2,sad,"My cat_comma_ Tom,2, Oh no. ,,,one|two\n'
    "b,1,proud,A prize,1,I won,,\n"
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.csv", CSV.encode()),
        ("test.csv", (CSV.replace("\n", "\r\n") + "\r\n,,,,,,,\r\n").encode("utf-8-sig")),
        ("test.csv", CSV.replace("\n", "\r").encode()),
        ("test.csv.gz", gzip.compress(CSV.encode())),
        ("test.csv.xz", lzma.compress(CSV.encode())),
    ],
)
def test_an_unclosed_quote_swallows_no_row(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    first, second = empathetic_dialogues.read(tmp_path, "test")
    assert first.messages == (Message("user", '"He said, no'), Message("assistant", "Oh no."))
    assert (first.emotion, first.situation, second.emotion) == ("sad", '"My cat, Tom', "proud")


def test_a_broken_row_is_named(tmp_path):
    write(tmp_path / "test.csv", CSV + "c,oops\n")
    with pytest.raises(ConfideError, match="line 5"):
        empathetic_dialogues.read(tmp_path, "test")


def test_a_missing_corpus_says_where_it_belongs(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path))
    with pytest.raises(ConfideError, match=r"empathetic_dialogues has no train\.csv.*CONFIDE_DATA"):
        read_corpus("empathetic-dialogues", "train")


@pytest.mark.parametrize(
    "name", ["empathetic-dialogues", "topical-chat", "personachat", "blended-skill-talk", "dailydialog"]
)
def test_official_layouts_give_the_same_conversations(name):
    conversations = read_corpus(name, "train")
    assert len(conversations) == (40 if name == "dailydialog" else len(FOUR_TURNS))  # its splits differ
    said = [(each.role, each.text) for each in conversations[0].messages]
    assert said == list(zip(["user", "assistant"] * 2, FOUR_TURNS[0], strict=True))


def test_personas_topics_and_knowledge_are_kept():
    assert (
        read_corpus("personachat", "test")[0].persona
        == read_corpus("blended-skill-talk", "test")[0].persona
        == "i bake."
    )
    assert read_corpus("dailydialog", "valid")[0].topic == "work"
    assert read_exchanges("wizard-of-wikipedia", "test")[0].reply.knowledge == FOUR_TURNS[0][3]


def test_posts_lose_headers_quotes_and_signatures():
    post = next(each for each in read_corpus("newsgroups", "test") if each.id == "sci.space/0")
    assert (post.messages[0].text, post.topic) == (f"Café {FOUR_TURNS[0][1]}", "space")


def test_a_missing_training_split_comes_from_validation_data_only(tmp_path):
    write(tmp_path / "valid_seen_checked.json", [{"dialogue": [turns[:2]], "meta": [[]]} for turns in FOUR_TURNS])
    write(tmp_path / "test_seen_checked.json", [{"dialogue": [["secret", "secret"]], "meta": [["fact"]]}])
    train, valid = (
        {each.messages[0].text for each in wizard_of_wikipedia.read(tmp_path, s)} for s in ("train", "valid")
    )
    assert len(train) > len(valid) > 0
    assert not train & valid
    assert train | valid == {turns[0] for turns in FOUR_TURNS}


def test_passages_come_from_the_official_file(tmp_path):
    turn = {"retrieved_passages": [{"Cats &amp; dogs": ["They differ."]}, {"Tea": ["Tea is a drink."]}]}
    write(
        tmp_path / "data.json", [{"chosen_topic": "Tea", "chosen_topic_passage": ["Tea is a drink."], "dialog": [turn]}]
    )
    assert wikipedia.read_passages(tmp_path) == [
        Passage("Tea is a drink.", "Tea"),
        Passage("They differ.", "Cats & dogs"),
    ]


def test_no_row_of_the_real_empathetic_dialogues_is_lost(real_corpora):
    counts = [len(read_corpus("empathetic-dialogues", split)) for split in ("train", "valid", "test")]
    assert counts in ([19_532, 2_770, 2_547], [19_533, 2_770, 2_547])  # public copies lack the last conversation
    assert len(read_exchanges("empathetic-dialogues", "test")) == 5_259


@pytest.mark.parametrize("name", CORPORA)
def test_real_splits_share_no_conversation(real_corpora, name):
    train, valid, test = ({each.id for each in read_corpus(name, split)} for split in ("train", "valid", "test"))
    assert test and bool(train and valid) != name.endswith("-multi")
    assert not (train & valid or train & test or valid & test)


def test_real_passages_are_sentences_with_titles(real_corpora):
    passages = wikipedia.read_passages(real_corpora / "wikipedia")
    assert len({passage.source for passage in passages}) > 12_000
    assert len(passages) > 30_000


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("goemotions", "goemotions/test.tsv", "no label"),
        ("goemotions", "goemotions/test.tsv", "Hello\t7\tid"),
        ("newsgroups", "newsgroups/20news-bydate.tar.gz", "cut short"),
        ("swda", "switchboard/swda.zip", "cut short"),
    ],
)
def test_a_damaged_row_or_archive_is_one_plain_line(tmp_path, monkeypatch, name, file, content):
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path))
    write(tmp_path / "goemotions/emotions.txt", "joy")
    write(tmp_path / file, content)
    with pytest.raises(ConfideError, match=rf"^the test split of {name} in .* is damaged: .*\Z"):
        read_corpus(name, "test")
