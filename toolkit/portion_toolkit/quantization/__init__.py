"""What training and export share about int8: the folded network, its grids, and how they are measured."""
