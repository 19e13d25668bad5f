"""EM for any latent-variable model, from two methods."""

from miscela.em.loop import Result, fit

__all__ = ["Result", "fit"]
