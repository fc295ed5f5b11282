"""Piper voices, from the Hugging Face hub or from files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr

from wakeheads.errors import InputError, needs_extra

HUB_REPOSITORY = "rhasspy/piper-voices"
DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
RATE = 16_000


class Voice:
    def __init__(self, path: Path) -> None:
        with needs_extra("synth"):
            import piper

        try:
            self._voice, self._settings = piper.PiperVoice.load(path), piper.SynthesisConfig
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"{path}: is not a Piper voice ({error}); it needs its .onnx.json beside it") from None
        self.name = path.stem
        self.is_slow = self.name.endswith("-high")

    def phonemes(self, text: str) -> str:
        """IPA, with a space between words."""
        return " ".join("".join(sentence) for sentence in self._voice.phonemize(text))

    def speak(self, phonemes: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        """Samples at `RATE`, at a random pace, and the speaker's name."""
        speakers = self._voice.config.num_speakers
        speaker = int(random.integers(speakers)) if speakers > 1 else None
        pace, tone, rhythm = random.uniform([0.75, 0.4, 0.5], [1.35, 0.9, 1.0]).tolist()
        settings = self._settings(speaker, length_scale=pace, noise_scale=tone, noise_w_scale=rhythm)
        samples = np.asarray(
            self._voice.phoneme_ids_to_audio(self._voice.phonemes_to_ids(list(phonemes)), settings)
        ).ravel()
        samples = soxr.resample(samples, self._voice.config.sample_rate, RATE)
        return samples / max(np.abs(samples).max(), 1e-3), self.name if speaker is None else f"{self.name}-{speaker}"


def load_voices(names: Sequence[str] | None) -> list[Voice]:
    return [Voice(path) for name in names or DEFAULT_VOICES for path in _voice_files(name)]


def _voice_files(name: str) -> list[Path]:
    if Path(name).is_file():
        return [Path(name)]
    if Path(name).is_dir() and (files := sorted(Path(name).rglob("*.onnx"))):
        return files
    if not (parts := re.fullmatch(r"([a-z]+)(_[A-Z]+)-(\w+)-(\w+)", name)):
        raise InputError(f"{name}: is not a voice; give a name such as {DEFAULT_VOICES[0]}, or a folder of .onnx files")
    with needs_extra("synth"):
        from huggingface_hub import hf_hub_download

    stem = f"{parts[1]}/{parts[1]}{parts[2]}/{parts[3]}/{parts[4]}/{name}"
    try:
        return [Path(hf_hub_download(HUB_REPOSITORY, stem + suffix)) for suffix in (".onnx.json", ".onnx")][1:]
    except Exception as error:
        cause = f"cannot be fetched from {HUB_REPOSITORY} ({type(error).__name__})"
        raise InputError(f"{name}: {cause}; check the name, or pass --voices with a folder") from None


def choose_voice(voices: Sequence[Voice], random: np.random.Generator) -> Voice:
    """A `high` voice takes six times as long, so it gets a smaller share."""
    shares = np.array([0.4 if voice.is_slow else 1 for voice in voices])
    return voices[random.choice(len(voices), p=shares / shares.sum())]
