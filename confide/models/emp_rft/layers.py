"""The feature transition recogniser and the keyword graph. Turns run from the newest to the oldest."""

import torch
from torch import Tensor, nn
from torch.nn import functional

REACH = 2  # a turn is compared with, and linked to, this many before it
GRAPH_HEADS = 4


def joiner(width: int, parts: int) -> nn.Linear:
    """A layer over several vectors that starts as nearly the first, so that BART's own states get through."""
    layer = nn.Linear(parts * width, width)
    with torch.no_grad():
        layer.bias.zero_()
        layer.weight.mul_(0.1)[:, :width] = torch.eye(width)
    return layer


def earlier(features: Tensor, turns: int) -> Tensor:
    """For each turn, the features of the one so many before it, or zeros."""
    return torch.cat([features[:, turns:], torch.zeros_like(features[:, :turns])], 1)


def compare(current: Tensor, before: list[Tensor]) -> Tensor:
    return torch.cat([part for other in before for part in ((current - other) ** 2, current * other)], -1)


class TransitionRecogniser(nn.Module):
    def __init__(self, width: int, emotions: int) -> None:
        super().__init__()
        self.emotion, self.meaning, self.keyword = (nn.Linear(2 * REACH * n, width) for n in (emotions, width, width))
        self.queries, self.keys = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.join_utterance, self.join_keyword = joiner(width, 3), joiner(width, 2)

    def forward(self, meanings: Tensor, emotions: Tensor, keywords: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Absent turns are zeros. `keywords` is (rows, turns, slots, width), and `present` marks the filled slots."""
        steps = range(1, REACH + 1)
        moves = [
            layer(compare(features, [earlier(features, step) for step in steps])).relu()
            for layer, features in ((self.emotion, emotions), (self.meaning, meanings))
        ]
        queries, keys = self.queries(keywords), self.keys(keywords)
        aligned = []
        for step in steps:
            visible = earlier(present, step)[:, :, None]
            scores = queries @ earlier(keys, step).transpose(2, 3) * keywords.shape[-1] ** -0.5
            aligned.append((scores.masked_fill(~visible, -1e4).softmax(-1) * visible) @ earlier(keywords, step))
        keyword_moves = self.keyword(compare(keywords, aligned)).relu()
        return (
            self.join_utterance(torch.cat([meanings, *moves], -1)),
            self.join_keyword(torch.cat([keywords, keyword_moves], -1)),
        )


def keyword_edges(present: Tensor, links: Tensor) -> Tensor:
    """Between the nodes: each turn's keyword slots, then the appended ones, which `links` joins to their heads."""
    rows, turns, slots = present.shape
    filled, turn = present.flatten(1), torch.arange(turns, device=present.device).repeat_interleave(slots)
    count = turns * slots
    edges = torch.eye(count + links.shape[1], dtype=torch.bool, device=present.device).repeat(rows, 1, 1)
    edges[:, :count, :count] |= filled[:, None] & filled[:, :, None] & ((turn - turn[:, None]).abs() <= REACH)
    links = links & present[:, :1]
    edges[:, count:, :slots], edges[:, :slots, count:] = links, links.transpose(1, 2)
    return edges


class KeywordGraph(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, 3 * width, bias=False) for _ in range(layers))
        for weight in self.parameters():
            weight.data[2 * width :] *= 0.1  # the values: a node starts as nearly itself

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        for layer in self.layers:
            query, key, value = layer(nodes).unflatten(2, (3, GRAPH_HEADS, -1)).permute(2, 0, 3, 1, 4)
            gathered = functional.scaled_dot_product_attention(query, key, value, edges[:, None])
            nodes = nodes + gathered.transpose(1, 2).flatten(2)
        return nodes
