"""This package checks a port's result for what is left of the old API.

It knows nothing of the rewrites or of how names were resolved for them, so that it also catches a
break for which nobody has written a rule.
"""
