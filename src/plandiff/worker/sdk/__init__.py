"""All that is known of the API of Semantic Kernel. Nothing else imports it.

It is imported only inside functions, since a captured program has to import it by itself.
"""
