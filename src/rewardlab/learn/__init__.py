"""What an agent makes of it: PPO that evaluates each distinct observation once."""
