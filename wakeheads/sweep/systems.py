"""The systems that a recipe compares, and the names of their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from wakeheads.data.keywords import Keyword
from wakeheads.errors import InputError
from wakeheads.heads import HeadChoice, check_choice
from wakeheads.sweep.recipe import Recipe

BASELINE = HeadChoice("baseline", "", 0)
FITTED = HeadChoice("fit", "", 1)
VERIFIED = HeadChoice("verifier", "", 1)


class PoolKind(NamedTuple):
    """What the heads that share a train pool and a dev pool have in common. `context` is in steps of 10 ms."""

    keyword: Keyword
    context: int
    gate: float


@dataclass(frozen=True)
class System:
    """What one score file is of: a keyword's baseline, its fitted or verified head, or a head trained on a pool."""

    stem: str
    keyword: Keyword
    choice: HeadChoice
    pool: PoolKind | None = None


def systems_of(recipe: Recipe, keywords: Sequence[Keyword]) -> list[System]:
    """Keyword by keyword, each with its baseline first."""
    for choice in recipe.choices():
        check_choice(choice.variant, choice.loss)
    systems = []
    for keyword in keywords:
        prefix = f"{recipe.name}_kw{keyword.column}" if len(keywords) > 1 else recipe.name
        systems.append(System(f"{prefix}_baseline", keyword, BASELINE))
        for context, gate, choice in product(recipe.contexts, recipe.gates, recipe.choices()):
            pool = PoolKind(keyword, context, gate)
            method = f"{choice.variant.replace('.', '')}_{choice.loss}{_ablated(recipe, pool)}"
            systems.append(System(f"{prefix}_{method}_full_seed{choice.seed}", keyword, choice, pool))
        if recipe.fits:
            systems.append(System(f"{prefix}_fit", keyword, FITTED))
        if recipe.verifier:
            systems.append(System(f"{prefix}_verifier", keyword, VERIFIED))
    _refuse_clashes(systems)
    return systems


def pool_stem(recipe: Recipe, pool: PoolKind, split: str) -> str:
    return f"kw{pool.keyword.column}{_ablated(recipe, pool)}_{split}"


def _ablated(recipe: Recipe, pool: PoolKind) -> str:
    """A name shows only the settings of which the recipe has several."""
    context = f"_context{pool.context}" if len(recipe.contexts) > 1 else ""
    gate = f"_gate{pool.gate}" if len(recipe.gates) > 1 else ""
    return context + gate


def _refuse_clashes(systems: Sequence[System]) -> None:
    by_stem: dict[str, System] = {}
    for system in systems:
        other = by_stem.setdefault(system.stem.casefold(), system)
        if other is not system:
            both = " and ".join(f"{clash.choice.variant} {clash.choice.loss}" for clash in (other, system))
            raise InputError(f"{both} would both be saved as {system.stem}; rename one")
