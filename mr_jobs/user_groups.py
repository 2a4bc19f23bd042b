"""Runs `groups`: the connected components of similar owners.

python -m mr_jobs.user_groups -r hadoop|local|inline INPUT...
"""

from incommon.algorithms import groups
from mr_jobs.adapter import StandaloneJob


class UserGroups(StandaloneJob):
    algorithm = groups.ALGORITHM


if __name__ == "__main__":
    UserGroups.run()
