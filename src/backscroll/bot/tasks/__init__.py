"""Routes, schedules and runs queued tasks, in one process or several."""
