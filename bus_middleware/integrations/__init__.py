"""One module for each agent framework. Each imports its framework, which the user installs."""
