"""A hidden Markov model of symbols, fitted to many sequences by the Baum–Welch algorithm."""

from typing import NamedTuple

import numpy as np

import miscela


class Chain(NamedTuple):
    """Probabilities, or their expected counts."""

    first: np.ndarray  # (states,)
    transitions: np.ndarray  # (states, states)
    emissions: np.ndarray  # (states, symbols)


class HiddenMarkov:
    def expect(self, chain, sequences):
        """Forward and backward, through all the (n, length) sequences of a block at once."""
        fits = chain.emissions.T[sequences.T]  # (length, n, states)
        forward, backward = np.empty_like(fits), np.ones_like(fits)
        prior, log_likelihood = chain.first, 0.0
        for t in range(len(fits)):
            evidence = (prior * fits[t]).sum(1, keepdims=True)
            log_likelihood += np.log(evidence).sum()
            fits[t] /= evidence  # which keeps long sequences from underflowing
            forward[t] = prior * fits[t]
            prior = forward[t] @ chain.transitions
        for t in range(len(fits) - 1, 0, -1):
            backward[t - 1] = (fits[t] * backward[t]) @ chain.transitions.T
        states = forward * backward
        moves = chain.transitions * np.einsum("tni,tnj->ij", forward[:-1], (fits * backward)[1:])
        symbols = np.eye(chain.emissions.shape[1])[sequences.T]
        emitted = np.einsum("tni,tns->is", states, symbols)
        return log_likelihood, Chain(states[0].sum(0), moves, emitted)

    def maximize(self, chain, counts):
        return Chain(*(each / each.sum(-1, keepdims=True) for each in counts))


TRUTH = Chain(
    np.array([0.7, 0.3]),
    np.array([[0.9, 0.1], [0.2, 0.8]]),
    np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]),
)
START = Chain(np.full(2, 0.5), np.full((2, 2), 0.5), np.array([[0.4, 0.3, 0.3], [0.3, 0.3, 0.4]]))


def simulate(n_sequences, length, seed=0):
    rng = np.random.default_rng(seed)
    sequences = np.empty((n_sequences, length), int)
    states = rng.choice(2, n_sequences, p=TRUTH.first)
    for t in range(length):
        sequences[:, t] = rng.multinomial(1, TRUTH.emissions[states]).argmax(1)
        states = rng.multinomial(1, TRUTH.transitions[states]).argmax(1)
    return sequences


if __name__ == "__main__":
    # A row is a sequence. Those of other lengths would be further arrays in a list.
    result = miscela.em.fit(HiddenMarkov(), simulate(500, 40), START)
    print("transitions:", result.params.transitions.round(2).tolist())
    print("emissions:", result.params.emissions.round(2).tolist())
