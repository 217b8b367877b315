"""What the parts send each other and what they store, and the table of the service's operations."""
