"""Tables, figures and pages, made from saved results. Nothing here imports torch."""
