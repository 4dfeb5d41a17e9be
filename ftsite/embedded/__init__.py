"""Private PostgreSQL, Valkey and workers for one data directory, shared by its commands.

A command connects a `SupervisorClient` to the directory's supervisor process, starting one if none
is running. The supervisor runs the servers and workers, and stops them when its last client
disconnects.
"""
