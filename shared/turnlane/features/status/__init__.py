"""How the installation is doing: workers, backlog and totals."""
