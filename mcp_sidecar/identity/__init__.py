"""Who sent a request. We observe, and the server decides: nobody is blocked here."""
