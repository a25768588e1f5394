"""What every deployment shares: records, the API, privacy, the console and backups."""
