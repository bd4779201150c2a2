-- State runs share bases, which release 1 cannot read. No table changes.
PRAGMA user_version = 2;
