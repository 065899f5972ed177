"""Installs Lockstep as users do, and converts models with it. `python3 -m tools.check_install --help` says how."""
