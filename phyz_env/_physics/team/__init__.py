"""The team engine, in which a workgroup steps one world and the model is data."""
