"""Write operations, shared by the dashboard, the API and the commands."""
