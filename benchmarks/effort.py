"""Default studies under biased effort and hot spots, and the steadiness of their ranges. Part of `defaults`."""

import numpy as np
import pandas as pd
from harness import table
from studies import studies
from virtual_futures import REGIONS, Climate, biased, points, round_a_city

FIRST_SEED, SPECIES = 2000, 4  # on each landscape. The defaults were chosen on seeds under 1000.


def against_truth(runs, species, **inputs):
    """The share of the true range that a study finds, and its area over the true one."""
    climate = species.climate
    km2 = runs.run(PREDICTORS=climate.paths[0], **inputs)["AREA_KM2"]
    true = climate.area * (species.chance[0] > 0.5)
    return true @ runs.range_at(climate.cells)[1] / true.sum(), km2 / true.sum()


def one_species(runs, climate, seed):
    species, found = climate.species(FIRST_SEED + seed, ("additive", "interacting")[seed % 2]), {}
    effort = biased(climate, seed)
    records = species.records(250, effort)
    found["biased, no target group"] = against_truth(runs, species, OCCURRENCES=records)
    for size in (3000, 20_000):
        group = points(climate, effort, size, species.rng)
        found[f"biased, a group of {size:,}"] = against_truth(runs, species, OCCURRENCES=records, TARGET_GROUP=group)
    found["80% round one city"] = against_truth(runs, species, OCCURRENCES=round_a_city(species, 400))
    even = species.records(200)
    found["even effort"] = against_truth(runs, species, OCCURRENCES=even)
    variants = {"one record fewer": {"OCCURRENCES": even[1:]}, "another seed": {"OCCURRENCES": even, "SEED": 1}}
    moves = {name: (inputs, "even effort") for name, inputs in variants.items()}
    grouped = {"OCCURRENCES": records, "TARGET_GROUP": group}
    moves["one record fewer, with a group"] = grouped | {"OCCURRENCES": records[1:]}, "biased, a group of 20,000"
    moves["another seed, with a group"] = grouped | {"SEED": 1}, "biased, a group of 20,000"
    moved = {
        name: abs(against_truth(runs, species, **inputs)[1] / found[base][1] - 1)
        for name, (inputs, base) in moves.items()
    }
    return found, moved


def main():
    with studies() as runs:
        climates = [Climate(name, 4, runs.folder) for name in REGIONS]
        found, moved = zip(
            *(one_species(runs, each, seed) for each in climates for seed in range(SPECIES)), strict=True
        )
    rows = []
    for name in found[0]:
        shares, ratios = np.array([each[name] for each in found]).T
        spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        rows.append([name, len(ratios), f"{shares.mean():.0%}", spread])
    table(["records", "species", "true range found", "area ÷ truth"], rows, "effort")
    table(
        ["change", "mean move of the area", "largest"],
        [[name, f"{own.mean():.1%}", f"{own.max():.1%}"] for name, own in pd.DataFrame(moved).items()],
        "steadiness",
    )


if __name__ == "__main__":
    main()
