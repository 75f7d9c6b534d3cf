"""What jobs, machines and schedules are, and what a scheduler may know and decide."""
