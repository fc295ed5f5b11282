"""The commands in a page's shell blocks. No shell is given them, so nothing is installed or started."""

import re
import shlex
import textwrap
from string import Template

BLOCK = re.compile(r"^ *```(?:sh|bash|shell)\n(.*?)^ *```", re.M | re.S)
LOOP = re.compile(r"^for (\w+) in ([^;\n]+); do\s(.*?)\bdone$", re.M | re.S)
HERE_DOCUMENT = re.compile(r"^cat > *(\S+) *<< *'?(\w+)'?\n(.*?)^\2$", re.M | re.S)
ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.S)
SEPARATORS = {"&&", "||", ";", "|", "&"}


def _unrolled(loop):
    name, values, body = loop.groups()
    return "\n".join(f"{name}={shlex.quote(value)}\n{body}" for value in shlex.split(values))


def _as_echo(document):
    path, _, text = document.groups()
    return f"echo {shlex.quote(text)} > {path}"


def _words(text):
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def _lines(block):
    """A backslash or an open quote carries a line on."""
    pending = ""
    for line in block.replace("\\\n", " ").splitlines(keepends=True):
        pending += line
        try:
            _words(pending)
        except ValueError:
            continue
        yield pending
        pending = ""
    assert not pending, f"a quote is never closed in {pending}"


def commands_in(markdown):
    """Each simple command as its words, with variables filled in. A redirection stays among the words."""
    variables = {}
    for block in BLOCK.findall(markdown):
        block = LOOP.sub(_unrolled, HERE_DOCUMENT.sub(_as_echo, textwrap.dedent(block)))
        for line in _lines(block):
            command = []
            for word in [*_words(Template(line).safe_substitute(variables)), ";"]:
                if word in SEPARATORS:
                    if command:
                        yield command
                    command = []
                elif not command and (assignment := ASSIGNMENT.fullmatch(word)):
                    variables[assignment[1]] = assignment[2]
                else:
                    command.append(word)
