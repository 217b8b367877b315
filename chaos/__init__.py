"""`make chaos`: breaks a whole deployment on loopback, again and again, and checks every verdict and the log."""
