"""What the commands do on a project, besides running its pipeline."""
