"""Orthogonal Procrustes alignment in searchlights. Series are (location, time) float32."""
