"""A whole model: one GRU reads the context, and another writes the reply."""

from torch import nn

from confide.models.frame.vocabulary import START
from confide.models.frame.word_model import WordModel, WordSettings


class MyModel(WordModel):
    class Settings(WordSettings):
        hidden: int = 256

    def build(self):
        self.reader = nn.GRU(self.settings.width, self.settings.hidden, batch_first=True)
        self.writer = nn.GRU(self.settings.width, self.settings.hidden, batch_first=True)
        self.output = self.make_output(self.settings.hidden)

    def encode(self, chats):
        rows = [[START, *self.context_ids(chat)] for chat in chats]
        states, _ = self.reader(self.embedding(self.padded(rows)))
        return {"hidden": states[range(len(rows)), [len(row) - 1 for row in rows]]}

    def advance(self, state, ids):
        states, last = self.writer(self.embedding(ids), state["hidden"][None])
        state["hidden"] = last[0]
        return states
