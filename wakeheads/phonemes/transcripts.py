"""A list's words as pronunciations, and its phone transcriptions where it has them."""

import logging
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from wakeheads.data.lists import DataList, Utterance
from wakeheads.errors import InputError
from wakeheads.formats.text import read_lines
from wakeheads.phonemes.lexicon import Lexicon, Pronunciation, without_stress

log = logging.getLogger(__name__)

# TIMIT's 61 phones as CMUdict's 39. Every other one only changes case.
_TIMIT = {"ax": "ah", "ax-h": "ah", "axr": "er", "ix": "ih", "ux": "uw", "el": "l", "em": "m", "en": "n", "nx": "n"}
_TIMIT |= {"eng": "ng", "hv": "hh", "dx": "t", "h#": "", "pau": "", "epi": "", "q": "", "sil": ""}
_RELEASES = {"bcl": ("b",), "dcl": ("d", "jh"), "gcl": ("g",), "pcl": ("p",), "tcl": ("t", "ch"), "kcl": ("k",)}


@dataclass(frozen=True)
class Transcripts:
    """`graphs[utterance][word]` lists a word's variants. `left_out` counts utterances with unknown words."""

    data: DataList
    graphs: list[list[list[Pronunciation]]]
    left_out: int


def transcribe(data: DataList, lexicon: Lexicon, skip_unknown: bool) -> Transcripts:
    words = {}
    for utterance in data.utterances:
        if utterance.txt is None:
            raise InputError(f"{data.where(utterance)}: no `txt`; give the transcript")
        words[utterance.key] = lexicon.words(str(utterance.txt))
    unknown = lexicon.unknown(word for found in words.values() for word in found)
    affected = [key for key, found in words.items() if any(word in unknown for word in found)]
    if affected and (not skip_unknown or len(affected) == len(data)):
        remedy = "add them in another --lexicon file" + " or pass --skip_unknown" * (not skip_unknown)
        raise InputError(f"{data.path}: {lexicon.lacks(unknown)}; {remedy}")
    if affected:
        line = "%s: %d of %d utterances are left out, for the words %s"
        log.warning(line, data.path, len(affected), len(data), " ".join(sorted(unknown)))
    kept = data.without(affected)
    variants = {word: lexicon.variants(word) for word in {word for key in kept.keys for word in words[key]}}
    return Transcripts(kept, [[variants[word] for word in words[key]] for key in kept.keys], len(affected))


def read_references(data: DataList) -> list[Pronunciation] | None:
    """What was really said: from `phones`, or from a .phn file beside the audio. All have it, or none."""
    found = [_reference(data, utterance) for utterance in data.utterances]
    known = [reference for reference in found if reference is not None]
    if known and len(known) < len(found):
        utterance = data.utterances[found.index(None)]
        raise InputError(f"{data.where(utterance)}: has no `phones` or .phn file, though others do; add it")
    return known or None


def _reference(data: DataList, utterance: Utterance) -> Pronunciation | None:
    if utterance.phones is not None:
        return without_stress(utterance.phones.split())
    audio = Path(data.audio_path(utterance))
    stem = audio.name.removesuffix(".wav").removesuffix(audio.suffix).removesuffix(".WAV")  # Copies end in .WAV.wav.
    for path in (audio.with_name(stem + suffix) for suffix in (".phn", ".PHN")):
        if path.is_file():
            if utterance.start or utterance.end:
                raise InputError(
                    f"{data.where(utterance)}: is a segment, but {path} is for the whole file; give `phones`"
                )
            return read_timit_phones(path)
    return None


def read_timit_phones(path: Path) -> Pronunciation:
    """Lines of `first_sample last_sample phone`. A closure counts as its stop unless the release follows."""
    phones = []
    for number, line in read_lines(path):
        if len(fields := line.split()) != 3:
            raise InputError(f"{path}:{number}: expected `first_sample last_sample phone`")
        phones.append(fields[2].lower())
    if not phones:
        raise InputError(f"{path}: is empty; give a line for each phone")
    folded = (
        ("" if following in _RELEASES[phone] else _RELEASES[phone][0])
        if phone in _RELEASES
        else _TIMIT.get(phone, phone)
        for phone, following in pairwise([*phones, ""])
    )
    return tuple(phone.upper() for phone in folded if phone)
