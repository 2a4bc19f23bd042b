"""The predefined inputs and jobs: declarations that every pipeline has."""

from enum import StrEnum
from typing import Any, NamedTuple


class Job(StrEnum):
    """The names of the predefined jobs."""

    SIMILAR_USERS = "similar_users"
    PICTURE_RELATIONS = "picture_relations"
    NEAREST_USERS = "nearest_users"
    RELATED_PICTURES = "related_pictures"
    USER_GROUPS = "user_groups"
    RECOMMENDED_APPS = "recommended_apps"


class JobDeclaration(NamedTuple):
    """The first three fields are keys of a `[job.NAME]` table. See `JobConfig` for the others.

    `step_names` is a template, in which `{job}` is the job's name and `{number}` counts from 1.
    """

    algorithm: str
    input: str
    of: str | None = None
    step_names: str = "step{number}"
    inherited_names: tuple[str, ...] = ()


_NUMBERED = "{job}_step{number}"
PREDEFINED_JOBS: dict[str, JobDeclaration] = {
    Job.SIMILAR_USERS: JobDeclaration("similar", "app", None, "minhash_step{number}", ("top_k",)),
    Job.PICTURE_RELATIONS: JobDeclaration(
        "relations", "pic", None, "{job}", ("min_common", "max_items")
    ),
    Job.NEAREST_USERS: JobDeclaration("nearest", "app", "owners", _NUMBERED),
    Job.RELATED_PICTURES: JobDeclaration("nearest", "pic", "items", _NUMBERED, ("max_items",)),
    Job.USER_GROUPS: JobDeclaration("groups", "app", None, _NUMBERED),
    Job.RECOMMENDED_APPS: JobDeclaration("recommend", "app", None, _NUMBERED),
}
DEFAULT_JOBS = (Job.SIMILAR_USERS, Job.PICTURE_RELATIONS)
# The default values of each input's settings.
PREDEFINED_INPUTS: dict[str, dict[str, Any]] = {
    "app": {"log": "t_app_YYYYMMDD.log*", "owner_label": "user", "item_label": "app"},
    "pic": {"log": "t_pic_YYYYMMDD.log*", "item_label": "picture", "items_are_owners": True},
}
