"""Runs `recommend`: the recommended items of each owner.

python -m mr_jobs.recommended_apps -r hadoop|local|inline INPUT...
"""

from incommon.algorithms import recommend
from mr_jobs.adapter import StandaloneJob


class RecommendedApps(StandaloneJob):
    algorithm = recommend.ALGORITHM


if __name__ == "__main__":
    RecommendedApps.run()
