"""What a receiver gets: the sender document as JSON or XML, the trigger query, and the schemas. All pure."""
