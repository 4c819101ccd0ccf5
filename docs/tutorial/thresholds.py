"""How many messages of each kind get an approved reply at each threshold: python thresholds.py MESSAGES [BUNDLE]"""

import asyncio
import sys
from pathlib import Path

from tabulate import tabulate

from confide.bundle import Bundle
from confide.conversation import Chat, Message
from confide.corpora.rows import read_rows
from confide.pipeline.listener import local_analyzer

THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.7)

analyzer = local_analyzer(Bundle.open(*sys.argv[2:]))
scores: dict[str, list[float]] = {}
for row in read_rows(Path(sys.argv[1])):
    best = asyncio.run(analyzer.analyze(Chat((Message("user", row.text("message")),)))).retrieved[0]
    kind = row.text("kind")
    if right := row.optional("right_ids"):
        kind += ", right reply" if best.id in right.split() else ", other reply"
    scores.setdefault(kind, []).append(best.score)
table = [
    [kind, len(found), *(sum(score >= least for score in found) for least in THRESHOLDS)]
    for kind, found in sorted(scores.items())
]
print(tabulate(table, ["kind", "messages", *map(str, THRESHOLDS)]))
