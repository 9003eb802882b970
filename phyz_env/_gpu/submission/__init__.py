"""Sends commands to the queue, and brings their results back."""
