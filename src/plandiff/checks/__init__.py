"""This package is `plandiff check`: it finds faults in plans and plugins without running a step."""
