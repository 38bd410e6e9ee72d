"""Models that a library builds from a name, a config or a file, with their usual inputs."""
