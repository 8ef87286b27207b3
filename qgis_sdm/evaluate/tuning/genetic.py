"""Random draws from a grid, and the genetic algorithm of Vignali et al. (2020)."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import SdmError
from .grid import Candidate, ParameterGrid

_ATTEMPTS = 10  # at breeding a child that has not been tried yet


@dataclass(frozen=True)
class GeneticOptions:
    """The size of a genetic search, and how each generation is made from the last."""

    population: int = 20
    generations: int = 5
    keep_best: float = 0.4
    keep_random: float = 0.2
    mutation_chance: float = 0.4

    @property
    def best(self) -> int:
        return round(self.population * self.keep_best)

    @property
    def parents(self) -> int:
        return self.best + round(self.population * self.keep_random)

    @property
    def children(self) -> int:
        return self.population - self.parents

    def check(self, grid: ParameterGrid) -> None:
        if self.parents < 2 or self.children < 1:
            raise SdmError(
                f"KEEP_BEST and KEEP_RANDOM keep {self.parents} of a POPULATION of {self.population}, but must keep at "
                "least two parents and leave room for a child."
            )
        if sum(count > 1 for count in grid.shape) < 2 or grid.size <= self.population:
            raise SdmError(
                "A genetic search needs two or more settings that vary, and more combinations than the POPULATION of "
                f"{self.population}; this grid has {grid.size:,} ({grid}). Widen GRID, or set SEARCH to 'grid'."
            )

    def next_generation(
        self, ranked: Sequence[Candidate], shape: Sequence[int], tried: Container[Candidate], rng: np.random.Generator
    ) -> list[Candidate]:
        """Return the fittest of the population (`ranked` best first), a few others at random, and their children."""
        others = self.best + rng.permutation(len(ranked) - self.best)[: self.parents - self.best]
        parents = [*ranked[: self.best], *(ranked[at] for at in others)]
        children: list[Candidate] = []
        for _ in range(self.children):
            for _ in range(_ATTEMPTS):
                mother, father = (parents[at] for at in rng.choice(len(parents), 2, replace=False))
                child = self._child(mother, father, shape, rng)
                if child not in tried and child not in children:
                    break
            children.append(child)
        return parents + children

    def _child(self, mother: Candidate, father: Candidate, shape: Sequence[int], rng: np.random.Generator) -> Candidate:
        """Breed by uniform crossover, then by chance mutate to a value that neither parent has."""
        child = np.where(rng.random(len(shape)) < 0.5, mother, father)
        mutable = [at for at, count in enumerate(shape) if count > 2]
        if mutable and rng.random() < self.mutation_chance:
            at = int(rng.choice(mutable))
            child[at] = rng.choice(np.delete(np.arange(shape[at]), [mother[at], father[at]]))
        return tuple(child.tolist())


def random_candidates(shape: Sequence[int], count: int, rng: np.random.Generator) -> list[Candidate]:
    """Draw `count` distinct candidates without listing the grid, which may be very large."""
    candidates: dict[Candidate, None] = {}
    while len(candidates) < min(count, math.prod(shape)):
        candidates[tuple(rng.integers(shape).tolist())] = None
    return list(candidates)
