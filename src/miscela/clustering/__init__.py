"""Find the groups that a person would recognise, in a matrix of numbers and category codes."""

from miscela.clustering.grouping import GroupSearch, Level, find_groups
from miscela.clustering.model import GroupModel
from miscela.clustering.space import Space

__all__ = ["GroupModel", "GroupSearch", "Level", "Space", "find_groups"]
