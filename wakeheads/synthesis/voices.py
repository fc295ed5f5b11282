"""Piper voices, from the Hugging Face hub or from files."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from wakeheads.errors import InputError, needs_extra
from wakeheads.parallel import thread_map

HUB_REPOSITORY = "rhasspy/piper-voices"
DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
RATE = 16_000
SLOW_VOICE_SHARE = 0.2  # A `high` voice takes six times as long as the others.
LINES_AT_ONCE = 60
WRITTEN_WITH = {"CJK": {"HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"}}

Phonemes = tuple[str, ...]  # A voice's own symbols, of one letter or several, with " " between words.


class CannotSay(InputError):
    """The text is in a script that the voice would only spell out."""


class Voice:
    """With the same `seed`, it says the same lines, in the same order, alike."""

    def __init__(self, path: Path, seed: int = 0) -> None:
        with needs_extra("synth"):
            import piper
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # More would spin; voices speak side by side instead.
        onnxruntime.set_seed(seed)
        try:
            config = json.loads(Path(f"{path}.json").read_bytes())
            session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
            self._voice = piper.PiperVoice(config=piper.PiperConfig.from_dict(config), session=session)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"{path}: is not a Piper voice ({error}); it needs its .onnx.json beside it") from None
        self._settings = piper.SynthesisConfig
        self.name = path.stem
        self.is_slow = self.name.endswith("-high")
        self.is_english = config.get("espeak", {}).get("voice", "").startswith("en")
        self._native_name = "English" if self.is_english else config.get("language", {}).get("name_native", "")

    def phonemes(self, text: str) -> Phonemes:
        own = _scripts(self._native_name)
        readable = own.union({"LATIN"}, *(WRITTEN_WITH.get(script, ()) for script in own))
        if own and (foreign := _scripts(text) - readable):
            cause = f"{self.name} cannot read {min(foreign)} letters"
            raise CannotSay(f"{text}: {cause}; pass --voices with a voice of that language")
        sentences = self._voice.phonemize(text)
        return tuple(phoneme for sentence in sentences for phoneme in (" ", *sentence))[1:]

    def speak(self, phonemes: Sequence[str], random: np.random.Generator) -> tuple[np.ndarray, str]:
        """Samples at `RATE`, at a random pace, and the speaker's name."""
        speakers = self._voice.config.num_speakers
        speaker = int(random.integers(speakers)) if speakers > 1 else None
        settings = self._settings(
            speaker,
            length_scale=random.uniform(0.75, 1.35),
            noise_scale=random.uniform(0.4, 0.9),
            noise_w_scale=random.uniform(0.5, 1.0),
        )
        ids = self._voice.phonemes_to_ids(list(phonemes))
        samples = np.asarray(self._voice.phoneme_ids_to_audio(ids, settings)).ravel()
        samples = soxr.resample(samples, self._voice.config.sample_rate, RATE)
        return samples / max(np.abs(samples).max(), 1e-3), self.name if speaker is None else f"{self.name}-{speaker}"


class Line(NamedTuple):
    voice: Voice
    phonemes: Phonemes


def speak_all(lines: Sequence[Line], seed: int, workers: int = 0) -> Iterator[tuple[np.ndarray, str]]:
    """Each line's samples and speaker, in order. Each voice says its lines in turn, which keeps them repeatable."""

    def speak(numbers: list[int]) -> dict[int, tuple[np.ndarray, str]]:
        return {i: lines[i].voice.speak(lines[i].phonemes, np.random.default_rng([seed, i])) for i in numbers}

    for start in range(0, len(lines), LINES_AT_ONCE):
        numbers = range(len(lines))[start : start + LINES_AT_ONCE]
        by_voice: dict[int, list[int]] = {}
        for number in numbers:
            by_voice.setdefault(id(lines[number].voice), []).append(number)
        spoken = {i: said for part in thread_map(speak, by_voice.values(), workers) for i, said in part.items()}
        yield from (spoken[number] for number in numbers)


def load_voices(names: Sequence[str] | None, seed: int = 0) -> list[Voice]:
    return [Voice(path, seed) for name in names or DEFAULT_VOICES for path in _voice_files(name)]


def quick_voices(voices: Sequence[Voice]) -> Sequence[Voice]:
    """For the many lines that are not the phrase."""
    return [voice for voice in voices if not voice.is_slow] or voices


def choose_voice(voices: Sequence[Voice], random: np.random.Generator, slow_share: float = SLOW_VOICE_SHARE) -> Voice:
    shares = np.array([slow_share if voice.is_slow else 1 for voice in voices])
    return voices[random.choice(len(voices), p=shares / shares.sum())]


def _voice_files(name: str) -> list[Path]:
    if Path(name).is_file():
        return [Path(name)]
    if Path(name).is_dir() and (files := sorted(Path(name).rglob("*.onnx"))):
        return files
    if not (parts := re.fullmatch(r"([a-z]+)(_[A-Z]+)-(\w+)-(\w+)", name)):
        raise InputError(f"{name}: is not a voice; give a name such as {DEFAULT_VOICES[0]}, or a folder of .onnx files")
    with needs_extra("synth"):
        import piper  # noqa: F401  Before a download that would be of no use without it.
    from huggingface_hub import hf_hub_download

    stem = f"{parts[1]}/{parts[1]}{parts[2]}/{parts[3]}/{parts[4]}/{name}"
    try:
        hf_hub_download(HUB_REPOSITORY, f"{stem}.onnx.json")
        return [Path(hf_hub_download(HUB_REPOSITORY, f"{stem}.onnx"))]
    except Exception as error:  # The hub's and the network's errors share no base class.
        cause = f"cannot be fetched from {HUB_REPOSITORY} ({type(error).__name__})"
        raise InputError(f"{name}: {cause}; check the name, or pass --voices with a folder") from None


def _scripts(text: str) -> set[str]:
    """Unicode begins each letter's name with its script."""
    letters = (letter for letter in unicodedata.normalize("NFKC", text) if letter.isalpha())
    return {unicodedata.name(letter, "UNKNOWN").split()[0] for letter in letters} - {"MODIFIER"}
