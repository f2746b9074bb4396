"""All that is known about reasoning-gym. Importing the package does not import the library."""
