"""`counts_signals.py NAME`: prints a line for each such signal, and ends when a file appears."""

import os
import signal
import sys
import time

number = signal.Signals[sys.argv[1]]
signal.signal(number, lambda *_: os.write(1, b"got it\n"))
print("ready", flush=True)
while not os.path.exists("finish"):
    time.sleep(0.01)
sys.exit(7)
