"""The rules as a state machine: answers go in, the next calls or an outcome come out. No I/O, no clock."""
