"""The layout of the root. Every path is relative to it, and `job` is a job's name.

JOB/meta/YYYYMMDD/                the live version of a day; YYYYMMDD-old/ is its backup
JOB/replaced/YYYYMMDD-TIME-HEX/   an older version, and the time at which it was moved there
JOB/work/YYYYMMDD-HASH/           a run's work directory; publishing renames its `output/`
JOB/attempts/YYYYMMDD-HASH        the state of a run that has not published
JOB/locks/YYYYMMDD/               a day's lock
logs/INPUT/YYYYMMDD-HASH/         a snapshot; YYYYMMDD.json is the day's pointer
logs/locks/INPUT/                 an input's lock
rollbacks/, passes/               one record for each day
_pipeline/, _key/, _erased/       the pipeline's identity, the hash key and the erased ids

The `formats` package names the data files in a version: its parts, `_sets` and its summary.
"""

import re
import secrets
import time
from datetime import date

SNAPSHOTS_DIRECTORY = "logs"
INPUT_LOCKS_DIRECTORY = f"{SNAPSHOTS_DIRECTORY}/locks"
ROLLBACKS_DIRECTORY = "rollbacks"
PASSES_DIRECTORY = "passes"
ERASED_DIRECTORY = "_erased"
KEY_DIRECTORY, KEY_FILE = "_key", "secret"
IDENTITY_DIRECTORY, IDENTITY_FILE = "_pipeline", "owner.json"

# In a version or a snapshot.
MANIFEST_FILE = "_manifest.json"
HIGHLIGHTS_FILE = "_highlights.json"
SUCCESS_FILE = "_SUCCESS"
BAD_LINES_FILE = "_bad_lines.txt"
SNAPSHOT_FILE = "_snapshot.json"
FORMAT_2_SNAPSHOT_FILE = "_log.json"
OMITTED_IDS_FILE = "_omitted_ids"  # a KeyedIdSet of the ignored ids that the input contained
UNFILTERED_DIRECTORY = "_unfiltered"  # with `max_item_share`: `_sets` before that filter

# In a run's work directory.
OUTPUT_DIRECTORY = "output"
TRUE_PAIRS_FILE = "true_pairs.tsv"  # the ground truth for the recall check
REFUSAL_FILE = "refusal.txt"  # why staging refused this job, if it staged another one
POINTERS_FILE = "pointers.json"  # the snapshot pointers that publishing moves
LISTING_FILE = "listing.json"  # `make_listing` of the input files of the run's day

BACKUP_SUFFIX = "-old"
RUN_KEY = SNAPSHOT_ID = re.compile(r"\d{8}-[0-9a-f]+")
POINTER_NAME = re.compile(r"\d{8}\.json")
REPLACED_NAME = re.compile(r"(?P<day>\d{8})-(?P<replaced_at>\d+)-[0-9a-f]+")


def is_job_directory(name: str) -> bool:
    """Return whether the top-level entry `name` can belong to a job."""
    shared_names = (SNAPSHOTS_DIRECTORY, ROLLBACKS_DIRECTORY, PASSES_DIRECTORY)
    return name[0].islower() and name not in shared_names


def get_published_directory(job: str) -> str:
    return f"{job}/meta"


def get_live_directory(job: str, day: date) -> str:
    return f"{get_published_directory(job)}/{day:%Y%m%d}"


def get_backup_directory(job: str, day: date) -> str:
    return get_live_directory(job, day) + BACKUP_SUFFIX


def get_replaced_directory(job: str) -> str:
    return f"{job}/replaced"


def make_replaced_path(job: str, day: date) -> str:
    """The name contains the time, so that one rename both moves a version and dates it."""
    return f"{get_replaced_directory(job)}/{day:%Y%m%d}-{time.time():.0f}-{secrets.token_hex(4)}"


def get_work_directory(job: str) -> str:
    return f"{job}/work"


def get_attempts_directory(job: str) -> str:
    return f"{job}/attempts"


def get_locks_directory(job: str) -> str:
    return f"{job}/locks"


def get_lock_directory(job: str, day: date) -> str:
    return f"{get_locks_directory(job)}/{day:%Y%m%d}"


def get_snapshots_directory(input_name: str) -> str:
    return f"{SNAPSHOTS_DIRECTORY}/{input_name}"


def get_pointer_path(input_name: str, day: date) -> str:
    return f"{get_snapshots_directory(input_name)}/{day:%Y%m%d}.json"


def get_erased_ids_path(input_name: str, is_pending: bool = False) -> str:
    return f"{ERASED_DIRECTORY}/{input_name}{'.pending' if is_pending else ''}"


def get_rollback_path(day: date) -> str:
    return f"{ROLLBACKS_DIRECTORY}/{day:%Y%m%d}.json"


def get_pass_path(day: date) -> str:
    return f"{PASSES_DIRECTORY}/{day:%Y%m%d}.json"
