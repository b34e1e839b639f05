"""What every exact search shares: bounds, goals, budgets and the final verdict."""
