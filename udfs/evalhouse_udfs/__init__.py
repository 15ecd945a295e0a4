"""Code that runs as a function in the warehouse: keys, span conventions, metrics and prompts."""
