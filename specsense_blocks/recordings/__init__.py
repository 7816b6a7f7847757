"""Reading the files that radio programs write."""
