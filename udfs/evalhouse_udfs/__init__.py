"""Pure Python with no Session: what the warehouse, the procedures and the client must agree on."""
