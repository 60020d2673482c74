"""One run on one side: its folder, its code, and the plan or flow that it drives."""
