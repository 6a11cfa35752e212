"""Designs, testbenches and checks that several benches use."""
