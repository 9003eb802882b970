"""The values of single worlds that `get_attr`, `set_attr` and `call` reach."""
