"""The mutable handle over immutable nodes: storage, views, indexing."""
