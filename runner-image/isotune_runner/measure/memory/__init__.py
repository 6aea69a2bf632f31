"""How much memory a user's processes hold and may hold, and what happens when it runs out."""
