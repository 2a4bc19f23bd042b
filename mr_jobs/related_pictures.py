"""Runs `nearest`: each item's nearest items.

python -m mr_jobs.related_pictures -r hadoop|local|inline INPUT...
"""

from incommon.algorithms import nearest
from mr_jobs.adapter import StandaloneJob


class RelatedPictures(StandaloneJob):
    algorithm = nearest.OF_ITEMS


if __name__ == "__main__":
    RelatedPictures.run()
