"""Training and evaluation. Only this package imports TensorFlow, and sensing never imports this package."""
