"""The Flower project that races. Flower bundles this folder, so it imports nothing from the race."""
