import json
from dataclasses import replace

import pytest
import torch

from confide.bundle import Bundle
from confide.conversation import Chat, Message, Sampling
from confide.corpora import read_corpus, read_exchanges
from confide.corpora.downloads import download
from confide.models.frame.load import load_model
from confide.models.kgcvae.model import Gaussian
from confide.understanding.act_tagger import ActTagger
from tests.mock_server import file_server
from tests.tiny import write

STORY = (Message("user", "i got a new dog"),)
BACKCHANNEL, QUESTION = "acknowledge_(backchannel)", "yes-no-question"


@pytest.fixture
def kgcvae(trained):
    return load_model(Bundle.open(trained("kgcvae", "schedule.steps=150")))


def test_the_divergence_is_torchs_and_zero_from_itself():
    one, other = (Gaussian.of(torch.randn(3, 8)) for _ in range(2))
    normals = (torch.distributions.Normal(each.mean, (each.log_variance / 2).exp()) for each in (one, other))
    torch.testing.assert_close(one.divergence(other), torch.distributions.kl_divergence(*normals).sum(1))
    torch.testing.assert_close(one.divergence(one), torch.zeros(3))


def test_the_bag_of_words_loss_ignores_order_and_padding(kgcvae):
    intent = torch.randn(1, kgcvae.condition_width + kgcvae.settings.latent_width).expand(3, -1)
    same, reordered, other = kgcvae.bag_nats(intent, torch.tensor([[5, 6, 7, 3], [7, 5, 6, 0], [5, 6, 8, 3]])).tolist()
    assert same == pytest.approx(reordered) != other


def test_the_kl_weight_rises_from_zero_to_one(kgcvae):
    batch = read_exchanges("switchboard", "test")[:4]
    start, half, end, later = (kgcvae.losses(batch, progress)["kl_loss"].item() for progress in (0, 0.25, 0.5, 1))
    assert start == 0 and 2 * half == pytest.approx(end) == later


def test_the_bound_is_never_below_the_reconstruction(kgcvae):
    for row in kgcvae.likelihood(read_exchanges("switchboard", "test")):
        assert row["word_nats"] >= row["reconstruction_nats"] + row["kl"] - 1e-4 and row["kl"] > 0


def test_other_draws_of_z_give_other_greedy_replies(kgcvae, trained):
    chats = [Chat(STORY, sampling=Sampling(seed=seed)) for seed in range(30)]
    assert len({reply.text for reply in kgcvae.reply(chats)}) > 2
    assert len({reply.text for reply in load_model(Bundle.open(trained("encoder-decoder"))).reply(chats)}) == 1


@pytest.mark.parametrize("act", [BACKCHANNEL, QUESTION])
def test_a_forced_act_is_the_act_of_the_reply(trained, confide, act):
    options = ["--corpus", "switchboard", "--metrics", "act_agreement", f"--set=decoding.controls.act={act}"]
    result = confide("eval", "--model", trained("kgcvae", "schedule.steps=150"), *options)
    assert result["metrics"]["act_agreement"]["value"] > 70


def test_word_drop_acts_in_training_only(trained):
    model = load_model(Bundle.open(trained("cvae", "word_drop=1", "dropout=0", "schedule.steps=1")))
    state = model.encode([Chat(STORY)])
    for training in (True, False):
        one, other = (model.train(training).advance(dict(state), torch.tensor([[word]])) for word in (5, 6))
        assert torch.equal(one, other) == training


def test_the_tagger_labels_a_corpus_that_has_no_acts(trained):
    utterances = [(STORY, Message("assistant", text)) for text in ("Uh-huh.", "Do you like it?")]
    assert ActTagger("swda").tag(utterances) == [BACKCHANNEL, QUESTION]
    conversations = read_corpus("empathetic-dialogues", "test")
    labelled = ActTagger("swda").label(conversations)
    assert [ActTagger("swda").label([each])[0] for each in conversations[-3:]] == labelled[-3:]
    assert [[replace(m, act=None) for m in each.messages] for each in labelled] == [
        list(c.messages) for c in conversations
    ]
    model = load_model(Bundle.open(trained("kgcvae", "corpus=empathetic-dialogues", "schedule.steps=1")))
    assert "statement-non-opinion" in model.controls()["act"]


def test_swda_loses_its_markup_and_joins_what_was_interrupted(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path))
    write(tmp_path / "switchboard/swda/swda-metadata.csv", "conversation_no,topic_description\n2,PETS\n")
    rows = ['A,"{F Uh, } [ I, + I ] have --",sd^e', "B,Uh-huh. /,b", "B,<Laughter>. /,x", "A,-- a cat. / *[[note]],+"]
    table = "conversation_no,caller,text,act_tag\n" + "".join(f"2,{row}\n" for row in rows)
    write(tmp_path / "switchboard/swda/sw00utt/sw_0001_2.utt.csv", table)
    side_a, side_b = (each for split in ("train", "valid", "test") for each in read_corpus("swda", split))
    assert [(m.text, m.act) for m in side_a.messages] == [
        ("Uh, I, I have a cat.", "statement-non-opinion"),
        ("Uh-huh.", BACKCHANNEL),
    ]
    assert [m.role for m in side_b.messages] == ["user", "assistant"] and side_b.topic == "pets"


def test_held_out_dialogues_are_dropped_from_training():
    assert {"3987/A", "3988/A"} & {each.id for each in read_corpus("switchboard", "train")} == {"3987/A"}
    assert len(read_corpus("dailydialog", "train")) == 40


def test_the_real_corpora_have_the_published_counts(real_corpora):
    assert len(read_exchanges("switchboard", "test")) == 5481
    multi = read_exchanges("dailydialog-multi", "test")
    assert len(multi) == 6740 and sum(len(each.reply.alternatives) == 4 for each in multi) > 6700  # a few are blank
    sample = read_exchanges("switchboard-multi", "test")
    assert len(sample) == 50 and all(other.act for each in sample for other in each.reply.alternatives)


def test_the_authors_multi_reference_file_is_downloaded_and_read(tmp_path, monkeypatch, confide):
    record = {
        "context": ["A: <s> <d> </s>", "A: i have a cat "],
        "speaker": "B",
        "responses": ["uh-huh", "do you like it"],
        "resp_dialog_acts": [BACKCHANNEL, QUESTION],
    }
    monkeypatch.setenv("CONFIDE_DATA", str(tmp_path / "data"))
    with file_server(write(tmp_path / "site/test_multi_ref.json", json.dumps([record])).parent) as url:
        download("switchboard-multi", url)
        assert "status 404" in confide("data", "download", "swda", "--mirror", url, fails=True)
    assert [path.name for path in (tmp_path / "data/switchboard").iterdir()] == ["test_multi_ref.json"]
    (exchange,) = read_exchanges("switchboard-multi", "test")
    assert exchange.context == (Message("user", "i have a cat"),) and exchange.reply.alternatives[0].act == QUESTION
