"""The archive's `sitecustomize`, which checks the Python version before anything else runs.

Another version would otherwise fail inside numpy, with a message that hides the cause. This file
uses only old syntax, since that version may be an old one.
"""

import os
import sys


def validate_python(expected: str) -> None:
    node = os.uname()
    actual = f"{sys.version_info.major}.{sys.version_info.minor} on {node.machine}"
    if actual != expected:
        print(
            f"incommon: the archive is for Python {expected}, but {sys.executable} on the node "
            f"{node.nodename} is Python {actual}. To include a matching Python in the archive, run "
            f"incommon pack --interpreter --platform {node.machine} and set archive to the file. "
            "If the node has one already, set node_python to its path",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)


if __name__ == "sitecustomize":
    validate_python(os.environ["ARCHIVE_PYTHON"])
