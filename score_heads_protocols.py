#!/usr/bin/env python3
"""The same as `wakeheads score`."""

import sys

from wakeheads.cli import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
