"""What a pool, and so a head, belongs to."""

import msgspec

FORMAT_VERSION = 1


class Origin(msgspec.Struct, frozen=True):
    """`backbone` is a digest of its weights, and `gate` the one that the pool was extracted with.

    `network` is empty for a built-in network, a digest of what a changed wekws checkout's does, or None if unknown.
    """

    backbone: str
    front_end: str
    keyword: str | None
    column: int
    gate: float
    version: int = FORMAT_VERSION
    network: str | None = None
    frame_seconds: float = 0.01

    def matches(self, other: "Origin") -> bool:
        """The same backbone, front end and keyword. What one side does not record is no difference."""
        return (
            (self.backbone, self.front_end, self.column) == (other.backbone, other.front_end, other.column)
            and (self.keyword == other.keyword or None in (self.keyword, other.keyword))
            and (self.network == other.network or None in (self.network, other.network))
        )


def describe_origin(origin: Origin | None) -> str:
    if origin is None:
        return "no recorded origin"
    backbone = f"backbone {origin.backbone} ({origin.front_end})"
    built = f", built by a changed wekws checkout ({origin.network})" if origin.network else ""
    return f"{origin.keyword or 'keyword'} in column {origin.column} of {backbone}{built}"
