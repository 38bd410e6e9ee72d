"""Looking into the user's containers, closures and signatures, without changing them."""
