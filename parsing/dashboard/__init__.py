"""The web dashboard. It reads both apps' models and writes only through their services."""
