"""Writes trees.csv and new-trees.csv: synthetic trees whose columns differ widely in scale."""

import random
from pathlib import Path

# Each species' typical height in metres, leaf mass in kilograms, and altitude in metres.
SPECIES = {"oak": (22.0, 0.0009, 300.0), "pine": (30.0, 0.0001, 1100.0), "silver birch": (16.0, 0.0004, 650.0)}


def generate_tree(rng: random.Random, species: str) -> str:
    height, leaf, altitude = SPECIES[species]
    soil = rng.choice(["clay", "loam", "sand"])
    height *= rng.gauss(0.85 if soil == "sand" else 1.0, 0.12)
    return f"{height:.1f},{leaf * rng.lognormvariate(0, 0.25):.6f},{abs(rng.gauss(altitude, 170)):.0f},{soil}"


def main() -> None:
    rng, directory, header = random.Random(1), Path(__file__).parent, "height_m,leaf_kg,altitude_m,soil"
    training_rows = [f"{generate_tree(rng, species)},{species}\n" for species in list(SPECIES) * 50]
    (directory / "trees.csv").write_text(f"{header},species\n" + "".join(training_rows))
    (directory / "new-trees.csv").write_text(
        f"{header}\n" + "".join(f"{generate_tree(rng, name)}\n" for name in SPECIES)
    )


if __name__ == "__main__":
    main()
