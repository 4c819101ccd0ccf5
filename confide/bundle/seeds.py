"""A folder of runs that differ only in their seed."""

from pathlib import Path


def seed_folder(runs: Path, seed: int) -> Path:
    return runs / f"seed-{seed}"


def seeded_runs(location: str) -> list[str]:
    """The runs in such a folder, or else the one bundle that `location` names."""
    runs = map(str, Path(location).expanduser().glob("seed-[0-9]*"))
    return sorted(runs, key=lambda run: (len(run), run)) or [location]  # seed-2 before seed-10
