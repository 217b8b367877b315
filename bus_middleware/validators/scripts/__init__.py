"""Users' JavaScript and Python scripts, each kept warm in a process of its own."""
