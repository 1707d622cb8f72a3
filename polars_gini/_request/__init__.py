"""What the user asked for: options, columns, and the checked job."""
