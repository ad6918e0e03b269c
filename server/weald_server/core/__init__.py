"""What a server does, whatever the transport."""
