"""A directory of recordings, with the annotations in its recordings.csv."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

Signal = NDArray[np.float64]


@dataclass(frozen=True)
class Recording:
    name: str
    rate: int
    microphone: Signal
    speaker: Signal  # frames by channels
    voice: Signal | None  # the near-end signal without echo
    annotations: dict[str, str]  # its row of the listing

    def get_seconds(self, column: str) -> float | None:
        return float(self.annotations[column]) if self.annotations.get(column) else None

    def to_slice(self, start_s: float, end_s: float) -> slice:
        return slice(int(start_s * self.rate), int(end_s * self.rate))


def read_recordings(directory: Path, only: str) -> Iterator[Recording]:
    files = {path.stem: path for path in directory.iterdir()}
    with open(directory / "recordings.csv", encoding="utf-8-sig", newline="") as listing:
        rows = list(csv.DictReader(listing))
    if not rows or "name" not in rows[0]:
        raise SystemExit(f"{listing.name} needs a column called name, commas between columns, and a row of data")
    for row in rows:
        name = row["name"]
        if only not in name:
            continue
        for track in ("mic", "ref"):
            if f"{name}.{track}" not in files:
                raise SystemExit(f"{directory} has no audio file called {name}.{track}")
        microphone, rate = soundfile.read(files[f"{name}.mic"])
        speaker, speaker_rate = soundfile.read(files[f"{name}.ref"], len(microphone), always_2d=True, fill_value=0)
        if microphone.ndim != 1 or speaker_rate != rate or rate % 100:
            raise SystemExit(f"{name}: the peers need a mono microphone, and one rate that divides by 100")
        voice = soundfile.read(files[f"{name}.voice"])[0] if f"{name}.voice" in files else None
        yield Recording(name, rate, microphone, speaker, voice, row)
