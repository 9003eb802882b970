"""What a task reads after `mj_step`."""
