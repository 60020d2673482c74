"""A small helpdesk, written for Semantic Kernel and knowing nothing of plandiff."""
