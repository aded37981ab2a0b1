"""A Flower app that trains on the nodes that cohortd selects."""
