"""The parts of loop.py. Each yields rows of figures."""
