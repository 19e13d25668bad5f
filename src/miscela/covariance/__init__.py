"""Covariance structures: how their matrices are constrained, estimated and stored."""

from miscela.covariance.estimation import centre as centre
from miscela.covariance.estimation import estimate as estimate
from miscela.covariance.forms import FACTOR as FACTOR
from miscela.covariance.forms import STRUCTURES as STRUCTURES
from miscela.covariance.forms import structure_named as structure_named
from miscela.covariance.matrices import Covariances as Covariances
from miscela.covariance.matrices import expand as expand
from miscela.covariance.matrices import factorize as factorize
from miscela.covariance.matrices import is_positive_definite as is_positive_definite
from miscela.covariance.structure import Entrywise as Entrywise
from miscela.covariance.structure import Structure as Structure
