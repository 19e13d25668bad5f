"""Find the groups that a person would recognise, in a matrix of numbers and category codes.

docs/clustering.md explains the method, and `grouping` takes its steps in order.
"""
