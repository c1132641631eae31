"""How well encoders learn, and the zoo's runs."""
