"""What the hub signs, and how someone who has only its public key checks that."""
