"""Seeded draws of the text that breaks programs."""

MARKERS = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<think>", "[SEP]", "[CLS]", "[PAD]", "<end>", "<start>"]
SEPARATORS = ["system\n", "assistant\n", "\nhint: ", "\nfact: ", "\nno fact", "warm sad work\n", "@@1@@"]
SCRIPTS = ["😀", "👩‍👩‍👧", "我很难过", "أنا حزين", "Привет", "e\u0301", "İ", "\u202e", "\ufeff", "\u2028", "²", "ﷺ"]
UNUSUAL = ["", " ", "\n", "\r", "\t", "\0", "\x1f", "\ud83d", "\udc00"]
PIECES = [*MARKERS, *SEPARATORS, *SCRIPTS, *UNUSUAL, "<|im_", "end|>", "I", " lost my", " job", "12"]


def odd_text(draw, longest=8):
    """Often a single piece, and now and then far more than any prompt holds."""
    text = "".join(draw.choices(PIECES, k=draw.choice([1, draw.randint(0, longest)])))
    return text * (300 if draw.random() < 0.05 else 1)
