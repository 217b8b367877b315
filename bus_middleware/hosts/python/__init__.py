"""What `@guard` does with a function's arguments, results and exceptions."""
