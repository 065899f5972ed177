"""Live PyTorch modules. Nothing here is imported until the caller has imported PyTorch."""
