"""What the machine allows: compiling, threads, memory and progress bars."""
