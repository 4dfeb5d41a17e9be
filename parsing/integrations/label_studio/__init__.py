"""Label Studio: a client of its REST API, and an ML backend that it calls."""
