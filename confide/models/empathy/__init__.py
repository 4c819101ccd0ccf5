"""The evaluator's scorer for the three ways of showing empathy in EPITOME (Sharma et al., 2020)."""

from pathlib import Path

MECHANISMS = ("reactions", "interpretations", "explorations")
PART = "empathy"
SHIPPED = Path(__file__).with_name("shipped")
