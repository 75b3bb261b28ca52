"""`recycles_a_pid.py COMMAND...`, in a PID namespace of its own.

COMMAND prints the pid of a descendant that has ended. A bystander is given that pid, COMMAND is
told to go on, and we print whether the bystander outlived it.
"""

import subprocess
import sys
from pathlib import Path

run = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
free_pid = int(run.stdout.readline())
while True:
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(free_pid - 1))
    bystander = subprocess.Popen(["sleep", "600"])
    if bystander.pid == free_pid:
        break
    bystander.kill()
run.communicate(b"go on\n")
print("exit", run.returncode, "bystander", "alive" if bystander.poll() is None else "signalled")
