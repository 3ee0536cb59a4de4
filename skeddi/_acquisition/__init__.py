"""What to ask next: rewards, questions and their costs, stopping, and the one loop."""
