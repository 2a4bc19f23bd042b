"""Runs `relations`: the owners that each pair of items has in common.

python -m mr_jobs.picture_relations -r hadoop|local|inline INPUT...
"""

from incommon.algorithms import relations
from mr_jobs.adapter import StandaloneJob


class PictureRelations(StandaloneJob):
    algorithm = relations.ALGORITHM


if __name__ == "__main__":
    PictureRelations.run()
