#!/usr/bin/env python3
"""The same as `wakeheads extract`."""

import sys

from wakeheads.cli import main

if __name__ == "__main__":
    main(["extract", *sys.argv[1:]])
