"""The list of libraries that scripts need, and installing them."""
