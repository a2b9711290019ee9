"""From a float model to the network that a target converts, in fewer bits."""
