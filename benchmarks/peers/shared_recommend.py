"""Reading and writing for the peers of `recommend`, with Polars on all cores.

Each runs as `python NAME.py LOG OUT ARGUMENT...`, and writes 20 unowned items for each user.
A peer need not write the column `reason`, or sort the rows.
"""

import sys
from collections.abc import Callable

import numpy as np
import polars as pl
from shared_nearest import build_matrix, read_log

TOP_K = 20

# From the users' matrix and the arguments: each row's user index, item index and score.
Peer = Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]


def run_peer(peer: Peer) -> None:
    log, output, *arguments = sys.argv[1:]
    owners, offsets, links = read_log(log)
    items = links.dtype.categories.to_series()
    user_indices, item_indices, scores = peer(build_matrix(offsets, links, len(items)), *arguments)
    rows = {
        "user": owners.gather(user_indices),
        "item": items.gather(item_indices),
        "score": scores,
    }
    pl.DataFrame(rows).write_csv(output, separator="\t", include_header=False, float_precision=6)
