#!/usr/bin/env python3
"""Score models on MIT Intrinsic Images. Takes the arguments of `caffe-intrinsic eval`."""

import sys

from caffe_intrinsic.cli.main import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
