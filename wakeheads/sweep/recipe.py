"""Recipe files: everything that defines a sweep but the data."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from wakeheads.bundled import bundled, find_recipe
from wakeheads.constants import MAX_CONTEXT, WINDOW_SHIFT
from wakeheads.formats.documents import read_yaml
from wakeheads.heads import HeadChoice
from wakeheads.heads.candidates import DEFAULT_GATE
from wakeheads.heads.trainer import Training

Count = Annotated[int, Meta(ge=0, le=2**31)]
Positive = Annotated[int, Meta(ge=1, le=2**31)]
Variant = Literal["anchor", "v1", "v2", "v2.5", "v3"]


class Recipe(Struct, forbid_unknown_fields=True):
    """Defaults are Table 1's. `keywords` maps names to columns; empty, it is the whole dictionary."""

    name: Annotated[str, Meta(pattern=r"\A\w[\w-]{0,63}\Z")]
    checkpoint: Path | None = None
    config: Path | None = None
    dictionary: Path | None = field(default=None, name="dict")
    keywords: dict[str, Count] = {}
    variants: list[Variant] = field(default_factory=lambda: ["anchor", "v1", "v2", "v2.5", "v3"])
    losses: list[Literal["hinge", "ce"]] = field(default_factory=lambda: ["hinge", "ce"])
    seeds: list[Count] = field(default_factory=lambda: [1, 2, 3, 4])
    context: Annotated[int, Meta(ge=1, le=MAX_CONTEXT)] = 15
    pre_thresh: Annotated[float, Meta(ge=0, le=1)] = DEFAULT_GATE
    peaks_cap: Positive = 20
    min_duration: Count = 50
    training: Training = field(default_factory=Training)
    fa_target: Annotated[float, Meta(ge=0, le=1e6)] = 1.0
    window_shift: Positive = WINDOW_SHIFT
    audit_lists: Path | None = None
    fit: bool = False
    by: list[str] = []
    report: bool = True
    curves: list[str] = []
    note: str = ""

    def __post_init__(self) -> None:
        for values in (self.variants, self.losses, self.seeds, list(self.keywords.values())):
            if len(set(values)) != len(values):
                raise ValueError(f"{values} holds a value twice")

    @property
    def budgets(self) -> list[float]:
        return [self.fa_target]

    def choices(self) -> list[HeadChoice]:
        return [
            HeadChoice(variant, loss, seed) for variant in self.variants for loss in self.losses for seed in self.seeds
        ]


def read_recipe(path: Path) -> Recipe:
    """`path` may also name a bundled recipe. The recipe's own paths come back resolved."""
    path = find_recipe(path)
    recipe = read_yaml(path, Recipe)
    checkpoint_folders = (path.parent, Path("checkpoints"), bundled("checkpoints"))
    for name in ("checkpoint", "config", "dictionary", "audit_lists"):
        if value := getattr(recipe, name):
            places = [folder / value for folder in checkpoint_folders]
            expected = places[1 if name == "checkpoint" and len(value.parts) == 1 else 0]
            setattr(recipe, name, next((place for place in places if place.exists()), expected))
    return recipe
