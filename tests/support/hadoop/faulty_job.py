"""A streaming job that copies its input, or fails in the way that its last argument names."""

import json
import os
import sys
import time
from pathlib import Path

behaviour = sys.argv[-1]
lines = sys.stdin.readlines()
if behaviour == "crash":
    raise ZeroDivisionError("injected in the container")
if behaviour == "refuse":
    record = {"is_retryable": False, "message": "the input is invalid"}
    sys.exit(f"incommon-task-error {json.dumps(record)}")
if behaviour == "hang":
    time.sleep(600)
suffix = Path("extra/suffix").read_text() if "--reducer" in sys.argv else ""
print("stdout is not the data channel")
output = os.fdopen(int(os.environ["TASK_OUTPUT_FD"]), "w")
for line in lines:
    print(line.strip() + suffix, file=output, flush=True)
    print("reporter:counter:test,lines = seen,1", file=sys.stderr)
