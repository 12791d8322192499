"""Taking a worker from the queue to its report."""
