"""One model's maximum likelihood fit: its status, its intervals and its tests."""
