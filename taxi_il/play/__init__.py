"""A person plays a task with the keyboard."""
