"""Cluster scikit-learn's handwritten digits with k-means."""

from sklearn.datasets import load_digits

import lazytensor as np


def kmeans(points, k):
    """The centres, and each point's cluster, by Lloyd's algorithm from the first `k` points."""
    centres = points[:k].copy()
    labels = np.full(len(points), -1)
    while True:
        # The differences, k for each coordinate of each point, are summed as they are made.
        distances = ((points[:, None, :] - centres) ** 2).sum(axis=2)
        nearest = distances.argmin(axis=1)
        if (nearest == labels).all():
            return centres, labels
        labels = nearest
        members = labels == np.arange(k)[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)


if __name__ == "__main__":
    points, digits = map(np.asarray, load_digits(return_X_y=True))
    centres, labels = kmeans(points, 10)
    print(f"inertia: {((points - centres[labels]) ** 2).sum():,.0f}")
    for cluster in range(10):
        counts = np.bincount(digits[labels == cluster])
        share = counts.max() / counts.sum()
        print(
            f"cluster {cluster}: {counts.sum():3} images, {share:4.0%} of them {counts.argmax()}s"
        )
