-- State runs share bases. No table changes.
PRAGMA user_version = 2;
