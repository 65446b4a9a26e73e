"""Plot panels and the matplotlib code that draws them."""
