"""Finding the label maps in a collection, and inferring what their pixel values mean."""
