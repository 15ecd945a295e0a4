"""What the procedures, the functions and the client agree on. Nothing here needs a Session."""
