"""How a task went, as figures. They are pure functions, and no verdict depends on them."""
