"""Speed benchmarks of Striate against the software baselines.

Each baseline's output is checked against Striate's, or its accuracy is reported with its rate.
"""
