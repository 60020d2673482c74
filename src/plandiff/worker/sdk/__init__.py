"""This package holds all that plandiff knows of the APIs of Semantic Kernel and its successors.

No other package imports `semantic_kernel`. Here it is imported only inside functions, because a
captured program has to be the one that imports it.
"""
