"""MuJoCo's constraint rows (`efc`), and their solver."""
