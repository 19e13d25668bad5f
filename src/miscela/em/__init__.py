"""EM for any latent-variable model, from two methods."""

from miscela.em.bound import lower_bound
from miscela.em.contract import check_model
from miscela.em.loop import fit
from miscela.em.model import Model
from miscela.em.result import Result, Step, Stop

__all__ = ["Model", "Result", "Step", "Stop", "check_model", "fit", "lower_bound"]


for _kind in Result, Step, Stop:
    _kind.__module__ = __name__  # the name by which a pickle finds it
