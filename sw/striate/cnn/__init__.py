"""The user-level interface of the cellular neural network: templates, programs and their files."""
