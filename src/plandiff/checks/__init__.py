"""What can be told of plans and plugins without running a step."""
