"""The time-to-accuracy benchmark: real training on real images, with simulated devices and time."""
