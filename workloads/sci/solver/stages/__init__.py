"""What a round is made of: de-duplicating the candidates, selecting among them, and diagonalising."""
