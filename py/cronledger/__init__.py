"""Move a QingLong 2.x cron panel into a revisioned, audited store."""
