"""A scene back to a latent: into the model's box, into two volumes, to points, and through the VAE's encoder."""
