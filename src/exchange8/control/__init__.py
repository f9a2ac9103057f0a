"""What people set: environments and configuration versions."""
