"""A scikit-learn-style classifier in place of the linear one, and how a fitted one is stored."""

import copy
import io
import pickle
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from wakeheads.errors import InputError

CLASSIFIERS: dict[str, Any] = {}  # Unfitted, by name. The paper has none.

SUREST = 1e-7  # A probability of exactly 0 or 1 has no logit.
PLAIN_DATA = {
    "builtins": {"slice", "range", "complex", "object"},
    "collections": {"OrderedDict", "defaultdict", "deque"},
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pickle": {"__randomstate_ctor", "__generator_ctor", "__bit_generator_ctor"},
}
CLASS_PACKAGES = ("sklearn", "scipy.sparse", "numpy.random")
CYTHON_BUILDERS = ("newObj", "__pyx_unpickle_")


def check_estimator(unfitted: Any) -> None:
    scores = hasattr(unfitted, "decision_function") or hasattr(unfitted, "predict_proba")
    if isinstance(unfitted, type) or not hasattr(unfitted, "fit") or not scores:
        raise InputError(
            f"{unfitted!r} is no classifier; give an object with fit, and decision_function or predict_proba"
        )


@dataclass(frozen=True, eq=False)
class Estimator:
    """`model` is a fitted copy of `unfitted`. It sees standardised features, and labels of 1 for the keyword or 0."""

    unfitted: Any
    model: Any
    mu: np.ndarray
    sd: np.ndarray

    @classmethod
    def fitted(
        cls, unfitted: Any, x: np.ndarray, is_keyword: np.ndarray, mu: np.ndarray, sd: np.ndarray, seed: int
    ) -> "Estimator":
        """The seed goes to each `random_state` that is not set."""
        check_estimator(unfitted)
        model = copy.deepcopy(unfitted)
        if hasattr(model, "get_params"):
            unset = [name for name, value in model.get_params().items() if value is None]
            if seeds := {name: seed for name in unset if name.endswith("random_state")}:
                model.set_params(**seeds)
        model.fit((x - mu) / sd, is_keyword.astype(np.int64))
        return cls(unfitted, model, mu, sd)

    def logits(self, x: np.ndarray) -> np.ndarray:
        if not len(x):
            return np.zeros(0, np.float32)
        x = (x - self.mu) / self.sd
        if hasattr(self.model, "decision_function"):
            return np.asarray(self.model.decision_function(x), np.float32).reshape(len(x))
        p = np.clip(np.asarray(self.model.predict_proba(x), np.float64)[:, 1], SUREST, 1 - SUREST)
        return np.log(p / (1 - p)).astype(np.float32)

    def to_bytes(self) -> bytes:
        """A pickle, in which the code that the unfitted classifier names is only pointed to."""
        names, file = {id(code): name for name, code in _code_of(self.unfitted).items()}, io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                return names.get(id(value))

        try:
            Pickler(file, protocol=5).dump(self.model)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"the fitted classifier cannot be saved ({error}); keep only data in it") from None
        return file.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes, unfitted: Any, mu: np.ndarray, sd: np.ndarray) -> "Estimator":
        """It may build only arrays, what the unfitted classifier names, and classes of the same libraries."""
        known = _code_of(unfitted)
        own_packages = {str(getattr(code, "__module__", "")).partition(".")[0] for code in known.values()}
        packages = tuple(f"{name}." for name in {*CLASS_PACKAGES, *own_packages} - {"builtins", "numpy", "scipy"})

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: str) -> Any:
                return known[name]

            def find_class(self, module: str, name: str) -> Any:
                if name in PLAIN_DATA.get(module, ()):
                    return super().find_class(module, name)
                if f"{module}.".startswith(packages) and "." not in name:
                    found = super().find_class(module, name)
                    is_builder = isinstance(found, type) or name.startswith(CYTHON_BUILDERS)
                    if is_builder and f"{found.__module__}.".startswith(packages):
                        return found
                raise pickle.UnpicklingError(f"it would run {module}.{name}")

        try:
            model = Unpickler(io.BytesIO(stored)).load()
        except Exception as error:  # A damaged pickle can raise anything.
            raise ValueError(f"its classifier cannot be rebuilt: {error}") from None
        if type(model) is not type(unfitted):
            raise ValueError(f"it holds a {type(model).__name__}, but its name now means a {type(unfitted).__name__}")
        return cls(unfitted, model, mu, sd)


def _code_of(unfitted: Any) -> dict[str, Any]:
    """The classes and functions that an unfitted classifier is made of, each under a name of its own."""
    found: dict[str, Any] = {}

    class Collector(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if not isinstance(value, type | FunctionType | BuiltinFunctionType | np.ufunc):
                return None
            name = value.__name__
            while found.setdefault(name, value) is not value:
                name += "'"
            return name

    Collector(io.BytesIO(), protocol=5).dump(unfitted)
    return found
