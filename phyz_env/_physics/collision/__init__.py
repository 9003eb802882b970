"""From geoms to contacts."""
