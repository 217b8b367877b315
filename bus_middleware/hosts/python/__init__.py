"""Python programs as hosts: `@guard`, and the bus for programs with no event loop."""
