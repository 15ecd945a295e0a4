"""What Snowpark talks to: a Session, a connection and a cursor."""
