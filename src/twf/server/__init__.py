"""A REST API and a page over one model directory."""
