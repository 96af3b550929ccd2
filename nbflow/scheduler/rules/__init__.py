"""What may run, and why not. Nothing here touches a database, a process or a clock."""
