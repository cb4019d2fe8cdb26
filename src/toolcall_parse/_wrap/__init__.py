"""`wrap`: the chat layer, put under an SDK client as its HTTP client."""
