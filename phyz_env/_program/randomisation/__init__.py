"""The keyword `vary`: model fields that differ between worlds and episodes."""
