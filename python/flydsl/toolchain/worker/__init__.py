"""What runs inside a worker process. The parent imports none of it."""
