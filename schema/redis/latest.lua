#!lua flags=no-writes
-- Walks one shard's history from key to key, downwards, taking the latest entries of each.
--
-- KEYS: marker, history.
-- ARGV: the bound to start below, the bound to stop at, the least number of entries to take of a
--   key that has so many.
-- Returns the bound to go on from, or '' at the end; then the entries.
local bound, answer, size = ARGV[1], {''}, 1
while size < 1000 do
  local entries = call('ZREVRANGEBYLEX', KEYS[2], bound, ARGV[2], 'LIMIT', '0', ARGV[3])
  local first, last = entries[1], entries[#entries]
  if not first then return answer end
  for i = 1, #entries do answer[size + i] = entries[i] end
  size = size + #entries
  -- Only a whole page of one key lets the walk skip the rest of that key.
  local stem = #first < 3 and first or sub(first, 1, 3 + decode('>I2', first, 2))
  bound = '(' .. (sub(last, 1, #stem) == stem and stem or last)
end
answer[1] = bound
return answer
