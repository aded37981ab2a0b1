"""A small neural network that classifies images, trained by FedAvg."""
