#!/usr/bin/env python3
"""The same as `wakeheads train-head`."""

import sys

from wakeheads.cli import main

if __name__ == "__main__":
    main(["train-head", *sys.argv[1:]])
