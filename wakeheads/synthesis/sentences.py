"""Ordinary English sentences, of the kinds that a device in a home overhears."""

import re

import numpy as np

WORDS = {
    "name": "Anna Marcus Priya Oliver Sofia Daniel Mei Travis Helen Jacob Fatima George Lucy Samuel Irene Victor Nora"
    " Charles Alice Harvey Judith Peter Zoe Martin Chloe Douglas",
    "thing": "window ladder blanket kettle newspaper bicycle umbrella jacket letter basket camera mirror garden guitar"
    " pencil sandwich suitcase ticket engine carpet candle bottle picture printer calendar cushion journal machine"
    " package service carving commuter compass atlas puzzle vegetable television address shovel thermometer orchestra",
    "place": "kitchen station library market harbour office airport hospital village garage museum bakery school forest"
    " theatre basement university pharmacy balcony stadium",
    "did": "found dropped borrowed painted ordered carried repaired noticed bought hid opened measured forgot chose"
    " delivered washed described photographed",
    "do": "bring check move clean fetch share watch replace finish cover return collect examine push keep compare",
    "kind": "old yellow heavy strange quiet expensive narrow beautiful broken enormous ordinary cheerful wooden fresh"
    " popular dangerous curious nervous marvellous useful",
    "when": "yesterday today tonight tomorrow later early recently sometimes afterwards usually finally again",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "number": "two three four five six seven eight nine eleven twelve fifteen twenty forty sixty ninety",
    "call": "hey hello okay well listen hi please sorry look yes no right oh",
}
PATTERNS = (
    "{name} {did} the {kind} {thing} at the {place}.",
    "Could you {do} the {thing} before {day}?",
    "{call}, {name}, where is my {thing}?",
    "I think the {place} closes in {number} minutes.",
    "We {did} a {thing} and {number} more came {when}.",
    "That was a very {kind} {thing}, wasn't it?",
    "{call}, don't {do} it until {name} gets here.",
    "Nobody at the {place} has seen the {thing}.",
    "How much did the {kind} {thing} cost?",
    "On {day} they {did} everything in the {place}.",
    "{when}, {name} would like to {do} your {thing}.",
    "Is there a {thing} near the {kind} {place}?",
    "My neighbour {did} his {thing} {number} years ago.",
    "Let's {do} this one and go to the {place}.",
    "She said it looked rather {kind} from outside.",
    "What happened to {name} and the {thing}?",
    "Rain is expected on {day}, so {do} the {thing}.",
    "{call}, {call}, I only {did} it {when}.",
    "Both children wanted something {kind} for dinner.",
    "If you {do} the {thing}, I will phone the {place}.",
    "{kind} {thing}.",
    "{call}, {name}!",
)


def random_sentence(random: np.random.Generator) -> str:
    pattern = PATTERNS[random.integers(len(PATTERNS))]
    return re.sub(r"{(\w+)}", lambda slot: str(random.choice(WORDS[slot[1]].split())), pattern)
