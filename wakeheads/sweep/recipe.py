"""Recipe files: everything that defines a sweep but the data."""

import re
from itertools import product
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, field

from wakeheads.bundled import bundled, find_recipe
from wakeheads.constants import MAX_CONTEXT, WINDOW_SHIFT
from wakeheads.formats.documents import read_yaml
from wakeheads.heads import DEFAULT_CONTEXT, DEFAULT_GATE, PAPER_LOSSES, PAPER_VARIANTS, HeadChoice
from wakeheads.heads.trainer import Training

T = TypeVar("T")
Count = Annotated[int, Meta(ge=0, le=2**31)]
Positive = Annotated[int, Meta(ge=1, le=2**31)]
Context = Annotated[int, Meta(ge=1, le=MAX_CONTEXT)]
Gate = Annotated[float, Meta(ge=0, le=1)]
Budget = Annotated[float, Meta(ge=0, le=1e6)]
NOT_EMPTY = Meta(min_length=1)


def _as_list(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


class Recipe(Struct, forbid_unknown_fields=True):
    """Defaults are Table 1's. `keywords` maps names to columns; empty, it is the whole dictionary.

    `variants` and `losses` are names in the tables of `wakeheads.heads`, to which the files in `python` may add.
    """

    name: str
    checkpoint: Path | None = None
    config: Path | None = None
    dictionary: Path | None = field(default=None, name="dict")
    keywords: dict[str, Count] = {}
    python: str | list[str] = []
    variants: list[str] = field(default_factory=lambda: list(PAPER_VARIANTS))
    losses: list[str] = field(default_factory=lambda: list(PAPER_LOSSES))
    seeds: list[Count] = field(default_factory=lambda: [1, 2, 3, 4])
    context: Context | Annotated[list[Context], NOT_EMPTY] = DEFAULT_CONTEXT
    pre_thresh: Gate | Annotated[list[Gate], NOT_EMPTY] = DEFAULT_GATE
    peaks_cap: Positive = 20
    min_duration: Count = 50
    training: Training = field(default_factory=Training)
    fa_target: Budget | Annotated[list[Budget], NOT_EMPTY] = 1.0
    window_shift: Positive = WINDOW_SHIFT
    audit_lists: Path | None = None
    by: str | list[str] = []
    fit: bool = False
    verifier: bool = False
    whisper: str | None = None
    report: bool = True
    curves: list[str] = []
    note: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]{0,63}", self.name):
            raise ValueError("`name` starts the names of files, so it must be 1 to 64 letters, digits, _ and -")
        grid = (self.variants, self.losses, self.seeds, self.contexts, self.gates)
        for values in (*grid, self.budgets, self.fields, list(self.keywords.values())):
            if len(set(values)) != len(values):
                raise ValueError(f"{values} holds a value twice")

    @property
    def contexts(self) -> list[int]:
        return _as_list(self.context)

    @property
    def gates(self) -> list[float]:
        return _as_list(self.pre_thresh)

    @property
    def budgets(self) -> list[float]:
        """In false alarms an hour. Head files get the first one's threshold."""
        return _as_list(self.fa_target)

    @property
    def fields(self) -> list[str]:
        """Those of the test list by which to break the results down."""
        return _as_list(self.by)

    @property
    def fits(self) -> bool:
        """The verifier stands behind the fitted head."""
        return self.fit or self.verifier

    @property
    def python_files(self) -> list[Path]:
        return [Path(name) for name in _as_list(self.python)]

    def choices(self) -> list[HeadChoice]:
        return [HeadChoice(*choice) for choice in product(self.variants, self.losses, self.seeds)]


def read_recipe(path: Path) -> Recipe:
    """`path` may also name a bundled recipe. The recipe's own paths come back resolved."""
    path = find_recipe(path)
    recipe = read_yaml(path, Recipe)
    recipe.python = [str(path.parent / file) for file in recipe.python_files]
    if recipe.whisper and (path.parent / recipe.whisper).is_dir():  # Any other is a name on Hugging Face.
        recipe.whisper = str(path.parent / recipe.whisper)
    for entry in ("checkpoint", "config", "dictionary", "audit_lists"):
        if named := getattr(recipe, entry):
            setattr(recipe, entry, _locate(named, path.parent))
    return recipe


def _locate(named: Path, recipe_folder: Path) -> Path:
    """Beside the recipe, or else in checkpoints/. A missing file gets the place where it most likely belongs."""
    beside = recipe_folder / named
    downloaded = Path("checkpoints") / named
    for place in (beside, downloaded, bundled("checkpoints") / named):
        if place.exists():
            return place
    return downloaded if named.suffix == ".pt" and len(named.parts) == 1 else beside
