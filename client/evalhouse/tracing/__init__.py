"""Record an app's calls as spans, call it for each row of a dataset, and send the spans to the warehouse."""
