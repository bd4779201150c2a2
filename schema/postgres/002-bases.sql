-- State runs share bases, which release 1 cannot read. No table changes.
CREATE OR REPLACE FUNCTION jobcache.format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 2';
