"""The compiled twin of MiniGrid, and the EnergyBoxes tasks on top of it."""
