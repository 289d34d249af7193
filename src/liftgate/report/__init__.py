"""Pages and plots. They display stored figures and estimate none."""
