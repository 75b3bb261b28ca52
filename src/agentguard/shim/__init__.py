"""The part that runs inside the agent. It moves bytes and decides nothing.

It runs on the agent's interpreter (3.9+), imports only the standard library, and is loaded there
under a private name, so imports between its modules are relative.
"""

import os

BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")
