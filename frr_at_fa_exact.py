#!/usr/bin/env python3
"""The same as `wakeheads evaluate`."""

import sys

from wakeheads.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
