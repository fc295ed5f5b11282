"""What a pool, and so a head, belongs to."""

import msgspec

FORMAT_VERSION = 1


class Origin(msgspec.Struct, frozen=True):
    """`backbone` is a digest of its weights, and `gate` the one that the pool was extracted with."""

    backbone: str
    front_end: str
    keyword: str | None
    column: int
    gate: float
    version: int = FORMAT_VERSION

    def matches(self, other: "Origin") -> bool:
        """The same backbone, front end and keyword. A name that one side lacks is no difference."""
        same_name = self.keyword == other.keyword or None in (self.keyword, other.keyword)
        return same_name and (self.backbone, self.front_end, self.column) == (
            other.backbone,
            other.front_end,
            other.column,
        )


def describe_origin(origin: Origin | None) -> str:
    if origin is None:
        return "no recorded origin"
    return f"{origin.keyword or 'keyword'} in column {origin.column} of backbone {origin.backbone} ({origin.front_end})"
