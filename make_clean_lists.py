#!/usr/bin/env python3
"""The same as `wakeheads clean-lists`."""

import sys

from wakeheads.cli import main

if __name__ == "__main__":
    main(["clean-lists", *sys.argv[1:]])
