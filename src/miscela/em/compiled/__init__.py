"""The EM loop in compiled code, for small tables, where Python would take most of the time.

It takes the same steps as `em.fit` with `tol="auto"`, which is its oracle in the tests.
"""
