"""The columns of a job's rows, shared by writers, readers and checks."""

from enum import Enum, auto
from typing import NamedTuple


class ColumnKind(Enum):
    OWNER = auto()  # the id of an owner
    ITEM = auto()
    OWNER_LIST = auto()  # a list of owners, in byte order
    ITEM_LIST = auto()  # a list of items, in byte order. It may be empty, and is the last column
    DECIMAL = auto()  # a non-negative number with six decimals
    COUNT = auto()


class Column(NamedTuple):
    """The columns with `in_key` together identify a row.

    `template` gives the name in terms of an input's labels, `{owner}` and `{item}`.
    """

    name: str
    kind: ColumnKind
    in_key: bool = False
    template: str = ""

    def apply_labels(self, owner_label: str, item_label: str) -> Column:
        name = self.template.format(owner=owner_label, item=item_label)
        return self._replace(name=name or self.name)

    @property
    def is_id(self) -> bool:
        return self.kind in (ColumnKind.OWNER, ColumnKind.ITEM)

    @property
    def is_list(self) -> bool:
        return self.kind in (ColumnKind.OWNER_LIST, ColumnKind.ITEM_LIST)


Columns = tuple[Column, ...]
