"""Compares echo cancellers on a directory of recordings, and prints a table."""

import argparse
import resource
from collections import defaultdict
from pathlib import Path

import measures
import numpy as np
import recordings
import systems
from measures import Metric, Metrics


def get_cpu_seconds() -> float:
    """The CPU time of this process and its children."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def score_recording(recording: recordings.Recording, system: systems.System, agent: bool) -> Metrics:
    tracks = (recording.microphone, recording.speaker)
    microphone, speaker = (np.clip(np.round(track * 32768), -32768, 32767).astype(np.int16) for track in tracks)
    before = get_cpu_seconds()
    clean = system(microphone, speaker, recording.rate)
    cpu = Metric(1000 * (get_cpu_seconds() - before), len(microphone) / recording.rate)
    metrics: Metrics = {}
    for measure in measures.AGENT if agent else measures.QUALITY:
        metrics |= measure(recording, clean / 32768)
    return metrics if agent else metrics | {"CPU ms/s": cpu}


def parse_system(text: str) -> tuple[str, systems.System]:
    name, _, line = text.partition("=")
    if not line and name not in systems.BUILT_IN:
        raise argparse.ArgumentTypeError(f"give NAME=COMMAND, or one of {', '.join(systems.BUILT_IN)}")
    return name, systems.wrap_command(line) if line else systems.BUILT_IN[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("systems", nargs="*", type=parse_system, help="[default: untouched aec3 speex adaline]")
    parser.add_argument("--agent", action="store_true", help="count false triggers and word errors instead")
    parser.add_argument("--by", metavar="COLUMN", help="also give rows for each value in this column of the listing")
    parser.add_argument("--only", metavar="TEXT", default="", help="take recordings whose name contains this")
    options = parser.parse_intermixed_args()

    chosen = dict(options.systems or map(parse_system, ["untouched", "aec3", "speex", "adaline"]))
    table: dict[tuple[str | None, str], Metrics] = defaultdict(lambda: defaultdict(lambda: Metric(0, 0)))
    for recording in recordings.read_recordings(options.directory, options.only):
        for name, system in chosen.items():
            for column, metric in score_recording(recording, system, options.agent).items():
                for group in {None, recording.annotations.get(options.by)}:
                    table[group, name][column] += metric

    columns = sorted({column for metrics in table.values() for column in metrics})
    lines = [["", "system", *columns]]
    for (group, name), metrics in sorted(table.items(), key=lambda row: row[0][0] is None):
        lines.append([group or "all", name, *(str(metrics.get(column, "")) for column in columns)])
    widths = [max(map(len, cells)) for cells in zip(*lines)]
    for cells in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths)).rstrip())


if __name__ == "__main__":
    main()
