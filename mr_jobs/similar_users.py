"""Runs `similar`: pairs of owners with similar sets.

python -m mr_jobs.similar_users -r hadoop|local|inline INPUT...
"""

from incommon.algorithms import similar
from mr_jobs.adapter import StandaloneJob


class SimilarUsers(StandaloneJob):
    algorithm = similar.ALGORITHM


if __name__ == "__main__":
    SimilarUsers.run()
