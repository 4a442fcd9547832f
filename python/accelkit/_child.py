"""The start of a probe or a worker. It runs as a script, with no site-packages on its path."""

import sys

if __name__ == "__main__":
    signals = __import__("_signal")
    signals.signal(signals.SIGINT, signals.SIG_DFL)
    sys.path.insert(0, __file__.removesuffix("_child.py")[:-1])
    sys.exit(__import__("_native").child(*sys.argv[1:]))
