"""The database: connections, migrations, readiness and its verdicts."""
