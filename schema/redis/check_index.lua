#!lua flags=allow-oom
-- Checks that entries of an index stand for something.
--
-- KEYS: marker, the index, erased; then for each entry the hash that should bear it out.
-- ARGV: '1' to repair; '1' if erased jobs may leave entries in this index; then for each entry: the
--   member, a field of that hash, and the time(8) that the field's value should start with.
-- Returns how many entries are stale.
local excused = ARGV[2] == '1' and call('EXISTS', KEYS[3]) == 1
local stale = 0
for i = 4, #KEYS do
  local member, field, time = unpack(ARGV, 3 * i - 9, 3 * i - 7)
  local value = redis.pcall('HGET', KEYS[i], field)
  if not (type(value) == 'string' and sub(value, 1, 8) == time) and
      call('ZSCORE', KEYS[2], member) then
    if not excused then stale = stale + 1 end
    if ARGV[1] == '1' then call('ZREM', KEYS[2], member) end
  end
end
return stale
