"""Decision problems, their exact solutions, and Q-learning."""
