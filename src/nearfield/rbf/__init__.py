"""RBF networks and support vector machines: weighted sums of a kernel around centres."""
