"""The numbers behind the figures that show the method."""
