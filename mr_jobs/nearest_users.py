"""Runs `nearest`: each owner's nearest owners.

python -m mr_jobs.nearest_users -r hadoop|local|inline INPUT...
"""

from incommon.algorithms import nearest
from mr_jobs.adapter import StandaloneJob


class NearestUsers(StandaloneJob):
    algorithm = nearest.OF_OWNERS


if __name__ == "__main__":
    NearestUsers.run()
