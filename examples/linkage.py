"""The genetic linkage model of Dempster, Laird and Rubin (1977).

Animals fall into four classes with probabilities (1/2 + θ/4, (1 − θ)/4, (1 − θ)/4, θ/4). What is
hidden is how the first class divides between its two terms.
"""

import numpy as np

import miscela

COUNTS = np.array([125, 18, 20, 34])


class Linkage:
    def expect(self, theta, counts):
        probabilities = np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
        hidden = counts[0] * theta / (2 + theta)
        return counts @ np.log(probabilities), (hidden + counts[3], counts[1] + counts[2])

    def maximize(self, theta, stats):
        linked, recombined = stats
        return linked / (linked + recombined)


if __name__ == "__main__":
    # In a list, because the four counts are one observation and not four rows.
    result = miscela.em.fit(Linkage(), [COUNTS], start=0.5)
    print(f"theta = {result.params:.5f}, {result.stop} after {result.n_passes} passes")
