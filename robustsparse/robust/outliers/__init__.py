"""What follows a high-breakdown fit: flags, refits and robust distances."""
