"""Find where in the brain a task state or a difference between people shows in fMRI."""
