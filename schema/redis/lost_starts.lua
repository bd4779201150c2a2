#!lua flags=no-writes
-- Returns 1 if the index of the jobs' starts has lost entries, as by eviction, and so hides jobs. Otherwise 0.
--
-- KEYS: marker, starts.
local held = redis.pcall('ZCARD', KEYS[2])
local counted = tonumber(call('HGET', KEYS[1], 'jobs') or 0)
return (type(held) ~= 'number' or held < counted) and 1 or 0
