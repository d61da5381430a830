"""What must hold before a stored run goes on."""
