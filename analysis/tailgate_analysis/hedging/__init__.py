"""What sending a slow call twice would do, and what it did where it is on."""
