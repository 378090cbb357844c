"""Price a European call option by simulation, beside the Black-Scholes formula.

`counter_rng` makes normal numbers where they are summed, so the memory in use doesn't grow with
the number of paths. In NumPy, each temporary of this program would take 800 MB.
"""

import math

import lazytensor as np

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.03, 0.25, 1.0


def simulate(shocks):
    """The price and its standard error, from one standard normal number for each path."""
    drift = (RATE - VOLATILITY**2 / 2) * YEARS
    final = SPOT * np.exp(drift + VOLATILITY * math.sqrt(YEARS) * shocks)
    payoff = math.exp(-RATE * YEARS) * np.maximum(final - STRIKE, 0)
    mean, square = payoff.mean(), (payoff**2).mean()
    return np.stack([mean, np.sqrt((square - mean**2) / shocks.size)])


def black_scholes():
    spread = VOLATILITY * math.sqrt(YEARS)
    d = (math.log(SPOT / STRIKE) + RATE * YEARS) / spread + spread / 2
    first, second = (math.erfc(-x / math.sqrt(2)) / 2 for x in (d, d - spread))
    return SPOT * first - STRIKE * math.exp(-RATE * YEARS) * second


if __name__ == "__main__":
    paths = 100_000_000
    # No variable holds the paths by now. One that did would be stored, so as to have one value.
    price, error = simulate(np.random.counter_rng(0).standard_normal(paths)).tolist()
    print(f"{paths:,} paths: {price:.4f} +- {error:.4f}")
    print(f"Black-Scholes:     {black_scholes():.4f}")
