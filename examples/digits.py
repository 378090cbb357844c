"""Train a small network on scikit-learn's handwritten digits, with `grad` under `jit`."""

from sklearn.datasets import load_digits

import lazytensor as np


def scores(layers, images):
    (w1, b1), (w2, b2) = layers
    return np.maximum(images @ w1 + b1, 0) @ w2 + b2


def loss(layers, images, labels):
    z = scores(layers, images)
    return (np.special.logsumexp(z, axis=1) - z[np.arange(len(z)), labels]).mean()


@np.jit
def descend(layers, images, labels, rate):
    """One step down the gradient, in place. Returns the loss before it."""
    value, gradients = np.value_and_grad(loss)(layers, images, labels)
    for (w, b), (dw, db) in zip(layers, gradients, strict=True):
        w -= rate * dw
        b -= rate * db
    return value


def train(epochs=40, batch=64, seed=0):
    """The accuracy on a quarter of the images, which training doesn't see."""
    rng, digits = np.random.default_rng(seed), load_digits()
    order = rng.permutation(len(digits.data))
    images, labels = np.asarray(digits.data / 16)[order], np.asarray(digits.target)[order]
    seen = len(images) * 3 // 4
    layers = [(rng.standard_normal((m, n)) / m**0.5, np.zeros(n)) for m, n in [(64, 64), (64, 10)]]
    for _ in range(epochs):
        for picked in rng.permutation(seen)[: seen // batch * batch].reshape(-1, batch):
            descend(layers, images[picked], labels[picked], 0.3)
    return float((scores(layers, images[seen:]).argmax(1) == labels[seen:]).mean())


if __name__ == "__main__":
    print(f"held-out accuracy {train():.1%}")
