"""Find the groups that a person would recognise, in a matrix of numbers and category codes."""

from miscela.clustering.grouping import GroupSearch, Level
from miscela.clustering.model import GroupModel

__all__ = ["GroupModel", "GroupSearch", "Level"]
