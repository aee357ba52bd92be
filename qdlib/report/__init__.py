"""What only the book uses: notebook set-up, the statistics of the claims, and figures."""
