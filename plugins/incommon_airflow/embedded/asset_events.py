"""The process that records asset events for a command. It reads them as JSON on standard input."""

import json
import sys

from incommon_airflow.assets import output_asset
from incommon_airflow.embedded.internals import register_asset_event

if __name__ == "__main__":
    request = json.load(sys.stdin)
    for job, extra in request["events"]:
        name = output_asset(job, request["dag_id"]).name
        if not register_asset_event(name, extra):
            sys.exit(f"Airflow has no asset {name}")
