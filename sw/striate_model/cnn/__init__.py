"""The cellular neural network (CNN): templates, programs, a compiler and the integer model."""
