"""What is said about audio that cannot be used."""

from wakeheads.errors import InputError, some_of

CUT_SHORT = "the file is cut short"


class BadAudio(Exception):
    """One file cannot be used; the message says why."""


class UnreadableAudio(InputError):
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        remedy = "repair them, or pass --skip_unreadable to go on without them"
        super().__init__(f"{len(problems)} audio file(s) cannot be used: {some_of(problems, '; ')}; {remedy}")


class NothingReadable(InputError):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(f"no audio can be read, as in {next(iter(problems.values()))}; check the paths")
