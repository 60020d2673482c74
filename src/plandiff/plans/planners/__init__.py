"""From a model's reply to a plan's steps, one module for each planner."""
