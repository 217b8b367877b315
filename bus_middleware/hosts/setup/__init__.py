"""`busmw install` and `busmw doctor`: wiring a host to the bus, and checking that wiring."""
