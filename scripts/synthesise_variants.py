"""Speech in which the spoken variant of each word is known, for comparing CTC with GTC.

Usage: python scripts/synthesise_variants.py TRANSCRIBED_LISTS OUT_DIR

Each utterance is six successive words of a transcript. Every word takes one of its CMUdict variants
at random, and Piper speaks exactly those phonemes. A "speaker" is a voice at one fixed pitch.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

from wakeheads.data.augment import dither
from wakeheads.data.conditions import change_speed
from wakeheads.data.lists import Utterance, find_list, read_list, write_list
from wakeheads.parallel import progress
from wakeheads.phonemes.lexicon import Lexicon, without_stress
from wakeheads.synthesis.voices import DEFAULT_VOICES, RATE, load_voices

WORDS = 6
COUNTS = {"train": 700, "dev": 100, "test": 200}
PITCHES = np.linspace(0.9, 1.1, 8)
_SOUNDS = """AA:ɑː AE:æ AH:ʌ AH0:ə AO:ɔː AW:aʊ AY:aɪ EH:ɛ ER:ɜː ER0:ɚ EY:eɪ IH:ɪ IY:iː IY0:i OW:oʊ OY:ɔɪ UH:ʊ UW:uː
CH:tʃ DH:ð G:ɡ HH:h JH:dʒ NG:ŋ R:ɹ SH:ʃ TH:θ Y:j ZH:ʒ"""
IPA = dict(pair.split(":") for pair in _SOUNDS.split())  # The other consonants are their own lower case.
STRESS = {"1": "\u02c8", "2": "\u02cc"}


def to_ipa(variant: list[str]) -> str:
    return "".join(STRESS.get(p[-1], "") + IPA.get(p, IPA.get(p.rstrip("012"), p.lower())) for p in variant)


def main(lists: Path, out_dir: Path) -> None:
    lexicon, voices, random = Lexicon(), load_voices(DEFAULT_VOICES[:2]), np.random.default_rng(1)
    (out_dir / "audio").mkdir(parents=True)
    for split, count in COUNTS.items():
        texts = [lexicon.words(str(u.txt)) for u in read_list(find_list(lists, split)).utterances]
        runs = [text[i : i + WORDS] for text in texts for i in range(0, len(text) - WORDS + 1, WORDS)]
        runs, rows = [run for run in runs if not lexicon.unknown(run)], []
        with progress(split, count, "clip") as bar:
            for number, place in enumerate(random.choice(len(runs), count, replace=False)):
                choices = [
                    list({without_stress(v): v for v in lexicon.stressed_variants(w)[::-1]}.values())
                    for w in runs[place]
                ]
                said = [variants[random.integers(len(variants))] for variants in choices]
                samples, voice = voices[number % 2].speak(" ".join(map(to_ipa, said)) + ".", random)
                pitch = PITCHES[number // 2 % len(PITCHES)]
                samples = dither(change_speed(np.pad(samples / 2, RATE // 8), pitch), 4, random)
                soundfile.write(wav := out_dir.resolve() / "audio" / f"{split}_{number}.wav", samples, RATE)
                phones = " ".join(phone for variant in said for phone in without_stress(variant))
                row = (wav.stem, " ".join(runs[place]), len(samples) / RATE, str(wav))
                rows.append(Utterance(*row, spk=f"{voice}@{pitch:.2f}", phones=phones))
                bar.update()
        write_list(out_dir / f"{split}.list", rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
