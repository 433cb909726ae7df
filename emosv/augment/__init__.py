"""Altered copies of training speech: other voices, rooms, noises and codecs."""
