"""Small ReLU classifiers of two classes, and DeepLIFT.

``autograd`` and ``deeplift`` import PyTorch, and ``fused`` numba, so nothing is imported here.
"""
