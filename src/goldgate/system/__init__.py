"""What goldgate needs of the machine: files, processes, git, threads and users' code."""
