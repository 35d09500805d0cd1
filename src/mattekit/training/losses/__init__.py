"""The networks' losses. `training.objectives` selects one for a recipe."""
