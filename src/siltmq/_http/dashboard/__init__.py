"""The pages for a browser. They are rendered here, and change things through the JSON routes."""
