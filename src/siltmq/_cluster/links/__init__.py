"""How nodes reach each other, and what they say."""
